import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

from evenodds import FairClassifier, InputError
from evenodds.config import Candidate
from evenodds.core.dataset import Dataset
from evenodds.core.groups import Cells, Groups
from evenodds.treatments import neighbours, smote
from evenodds.treatments.training import TrainingSet
from evenodds.workspace import Workspace
from tests.samples import applicants

NUMBERS = ["income", "hours"]


@pytest.fixture
def table():
    table = applicants(1200)
    return table.assign(male=(table["sex"] == "Male").astype(int), label=(table["approved"] == "yes").astype(int))


def training_set(table, inputs, sensitive, seed=0):
    return TrainingSet(Dataset(table[inputs], Cells(Groups.of(table[sensitive]), table["label"].to_numpy())), seed)


def standardised(columns):
    return ((columns - columns.mean()) / columns.std(ddof=0)).to_numpy()


def reference_model(X, y):
    return LogisticRegression(tol=1e-10, solver="newton-cholesky").fit(X, y)


@pytest.mark.parametrize("sensitive", [["sex"], ["job"], ["sex", "job"]], ids=str)
def test_fairway_keeps_the_rows_on_which_every_values_model_agrees(table, sensitive):
    X, y = standardised(table[NUMBERS]), table["label"].to_numpy()
    agreed = np.ones(len(y), bool)
    for name in sensitive:
        votes = [reference_model(X[rows], y[rows]).predict(X) for rows in table.groupby(name).indices.values()]
        agreed &= np.ptp(votes, axis=0) == 0
    assert not agreed.all()
    assert training_set(table, NUMBERS, sensitive).treat("fairway").kept.tolist() == np.flatnonzero(agreed).tolist()


@pytest.mark.parametrize("extra", [[], ["sex"], ["male"]], ids=["withheld", "input", "input under another name"])
def test_fair_situation_drops_the_rows_whose_counterpart_is_decided_otherwise(table, extra):
    X = standardised(table[[*NUMBERS, "male"]])
    flipped = np.column_stack([X[:, :2], X[:, 2].min() + X[:, 2].max() - X[:, 2]])
    model = reference_model(X, table["label"])
    unmoved = model.predict(X) == model.predict(flipped)
    assert not unmoved.all()
    kept = training_set(table, NUMBERS + extra, ["sex"]).treat("fair-situation").kept
    assert kept.tolist() == np.flatnonzero(unmoved).tolist()


def test_fair_situation_tries_every_other_value(table):
    jobs = pd.get_dummies(table["job"]).to_numpy(float)
    scale, X = jobs.var(0).sum() ** -0.5, standardised(table[NUMBERS])
    model = reference_model(np.hstack([X, jobs * scale]), table["label"])
    votes = [model.predict(np.hstack([X, np.tile(job * scale, (len(X), 1))])) for job in np.eye(4)]
    kept = training_set(table, NUMBERS, ["job"]).treat("fair-situation").kept
    assert kept.tolist() == np.flatnonzero(np.ptp(votes, axis=0) == 0).tolist()


@pytest.mark.parametrize("treatment", ["fairway", "fair-situation"])
def test_a_filter_that_empties_a_cell_names_the_group(table, treatment):
    table["label"] = table["male"] ^ (np.arange(len(table)) % 10 == 0)
    with pytest.raises(InputError, match=f"{treatment} removes all .* 'sex=Female'"):
        training_set(table, NUMBERS, ["sex"]).treat(treatment)


def test_fairway_names_a_value_with_one_label(table):
    table.loc[table["job"] == "nurse", "label"] = 1
    with pytest.raises(InputError, match="'job=nurse' have the same label"):
        training_set(table, NUMBERS, ["job"]).treat("fairway")


def test_fair_smote_fills_every_cell_with_rows_like_its_own(table):
    table["age"] = np.where(table["age"] > 40, table["age"], 40 - table["age"] % 3)
    table["owner"] = np.where(table["hours"] > 38, 7.5, 2.0)
    inputs = ["income", "hours", "age", "owner", "male", "job"]
    groups = Groups.of({"sex": table["sex"], "age": table["age"] > 40})
    training = TrainingSet(Dataset(table[inputs], Cells(groups, table["label"].to_numpy())))
    treated = training.treat("fair-smote")
    assert (treated.cells.counts == training.data.cells.counts.max()).all()
    new, cells = pd.DataFrame(treated.synthetic, columns=inputs), treated.cells.take(slice(len(table), None))
    assert set(new["owner"]) == {2.0, 7.5}
    assert set(new["job"]) == {0, 1, 2, 3}
    assert (new["hours"] % 1 == 0).all()
    assert ((new["male"] == 1) == cells.groups.alone("sex").codes).all()
    assert ((new["age"] > 40) == cells.groups.alone("age").codes).all()


def test_fair_smote_moves_four_numbers_in_five_by_the_neighbours_difference():
    table = pd.DataFrame({"x": [0.5, 1.5, 4.5, *np.linspace(10, 20, 3003)], "label": [1] * 3 + [0] * 3003, "a": "a"})
    new = training_set(table, ["x"], ["a"]).treat("fair-smote").synthetic[:, 0].round(4)
    moved = np.round([0.5 + 0.8 * (1.5 - 4.5), 1.5 + 0.8 * (0.5 - 4.5), 4.5 + 0.8 * (1.5 - 0.5)], 4)
    np.testing.assert_allclose(np.unique(new), sorted([0.5, 1.5, 4.5, *moved]), atol=1e-4)
    assert np.isin(new, [0.5, 1.5, 4.5]).mean() == pytest.approx(0.2, abs=0.03)


def test_fair_smote_does_not_spread_missing_numbers(table):
    table.loc[::4, "income"] = np.nan
    new = training_set(table, NUMBERS, ["sex", "job"]).treat("fair-smote").synthetic
    assert np.isnan(new[:, 0]).mean() == pytest.approx(0.25, abs=0.06)


@pytest.mark.parametrize("rows", [0, 2])
def test_fair_smote_names_a_cell_that_is_too_small(table, rows):
    table = table.drop(table.query("sex == 'Female' and label == 1").index[rows:])
    with pytest.raises(InputError, match=f"'sex=Female' has {rows} with the positive label"):
        training_set(table, NUMBERS, ["sex"]).treat("fair-smote")


def test_fair_smote_refuses_to_outgrow_its_limit(table, monkeypatch):
    monkeypatch.setattr(smote, "MAX_VALUES", 100)
    with pytest.raises(InputError, match="limit is 100 values"):
        training_set(table, NUMBERS, ["sex"]).treat("fair-smote")


@pytest.mark.parametrize("density", [1, 0.01])
def test_neighbours_are_the_nearest(density):
    X = sparse.random_array((900, 40 if density == 1 else 600), density=density, rng=0, format="csr")
    dense = X.toarray()
    nearest = neighbours.two_nearest(dense if density == 1 else X, np.ones(900, bool))
    distances = np.linalg.norm(dense[nearest] - dense[:, None], axis=2)
    np.testing.assert_allclose(distances, NearestNeighbors(n_neighbors=2).fit(dense).kneighbors()[0], atol=2e-3)


@pytest.mark.parametrize("outlier", [1, 1000])
def test_tied_neighbours_do_not_depend_on_the_order_of_summing(outlier):
    X = np.random.default_rng(0).integers(3, size=(1500, 9)) * 0.7
    X[0] *= outlier
    forward, backward = (neighbours.two_nearest(rows, np.ones(1500, bool)) for rows in (X, X[:, ::-1]))
    np.testing.assert_array_equal(forward, backward)
    distances = np.linalg.norm(X[forward] - X[:, None], axis=2)
    np.testing.assert_allclose(distances, NearestNeighbors(n_neighbors=2).fit(X).kneighbors()[0], atol=2e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_large_cell_is_searched_in_parts_and_still_finds_most_neighbours(form, monkeypatch):
    monkeypatch.setattr(neighbours, "EXACT_ROWS", 1000)
    X = np.random.default_rng(0).normal(size=(4000, 3))
    nearest = neighbours.two_nearest(form(X), np.ones(4000, bool))
    assert (nearest == NearestNeighbors(n_neighbors=2).fit(X).kneighbors()[1]).mean() > 0.85


@pytest.mark.parametrize("treatment", ["fair-smote", "fairway+fairbalance", "fair-situation"])
def test_images_are_refused_in_the_api_and_in_settings(table, treatment):
    with pytest.raises(InputError, match="not on images"):
        FairClassifier("vgg16", treatment).fit(table[["job"]], table["label"], sensitive_features=table["sex"])
    with pytest.raises(ValueError, match="not on images"):
        Candidate(model="vgg16", treatment=treatment)


def test_a_chain_weights_the_rows_that_are_left(table):
    training = training_set(table, NUMBERS, ["sex"])
    chained = training.treat("fair-smote+fairway+fairbalance")
    assert len(chained.cells) < len(training.treat("fair-smote").cells)
    totals = chained.cell_weights * chained.cells.counts
    np.testing.assert_allclose(totals[:, 0], totals[:, 1])
    assert totals.sum() == pytest.approx(training.matrix(chained, "expanded").shape[0])


def test_the_seed_alone_decides_the_rows_and_they_survive_pickling(table):
    first, again, other = (training_set(table, NUMBERS, ["sex"], seed) for seed in (1, 1, 2))
    again.treat("fairway+fair-smote")
    restored = pickle.loads(pickle.dumps(again.treat("fair-smote")))
    np.testing.assert_array_equal(first.treat("fair-smote").synthetic, restored.synthetic)
    assert not np.array_equal(restored.synthetic, other.treat("fair-smote").synthetic)


@pytest.mark.parametrize("treatment", ["fair-smote+fair-situation", "fairway+fair-smote", "fair-situation+reweighing"])
@pytest.mark.parametrize("model", ["logistic", "boosting"])
def test_chains_train_through_the_api(table, treatment, model):
    X = table[[*NUMBERS, "job"]]
    fitted = FairClassifier(model, treatment).fit(X, table["approved"], sensitive_features=table[["sex", "job"]])
    assert (fitted.predict(X) == table["approved"]).mean() > 0.75


def test_the_pipeline_trains_a_chain_as_the_api_does(tmp_path):
    from evenodds.tasks import ingest, train, weight

    chain = "fair-smote+fairway+fairbalance"
    applicants(1200).to_csv(tmp_path / "loans.csv", index=False)
    (tmp_path / "params.yaml").write_text(
        "ingest: {source: loans.csv, label: approved, sensitive: [job]}\n"
        f"train: {{candidates: {{chain: {{treatment: {chain}}}}}}}"
    )
    workspace = Workspace(tmp_path)
    ingested = ingest.ingest_into(workspace.settings.ingest, tmp_path, workspace.output("ingest"))
    weight.run(workspace)
    train.run(workspace)
    rows, test = ingested.dataset("train"), ingested.dataset("test")
    model = FairClassifier("logistic", chain).fit(
        rows.features, rows.cells.labels, sensitive_features=rows.cells.groups
    )
    scores = np.load(workspace.output("train") / "chain.npz")["test"]
    np.testing.assert_allclose(scores, model.predict_proba(test.features)[:, 1], atol=1e-6)
