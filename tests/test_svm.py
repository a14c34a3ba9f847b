"""FairSVC as an estimator: its inputs, choices, probabilities and refusals."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from evenodds import FairClassifier, FairSVC, InputError
from evenodds.core.groups import Cells, Groups
from evenodds.models.svm import estimator
from evenodds.models.svm.calibration import probabilities
from evenodds.models.svm.search import CVResult, deal_folds, fairest
from tests.margins import unequal
from tests.samples import applicants


def dfpr(decisions, y, a):
    return np.ptp([decisions[(a == group) & (y == 0)].mean() for group in np.unique(a)])


@parametrize_with_checks([FairSVC(), FairSVC(kernel="linear"), FairSVC(solver="nystroem")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_order_is_chosen_to_lower_dfpr_and_can_be_set():
    X, y, a = unequal()
    plain = FairSVC(None).fit(X, y, sensitive_features=a)
    chosen = FairSVC().fit(X, y, sensitive_features=a)
    assert (chosen.constraint_, chosen.order_) == ("mt", ("group=a", "group=b"))
    assert dfpr(chosen.predict(X), y, a) < dfpr(plain.predict(X), y, a) - 0.1
    for order in (["b", "a"], ["group=b", "group=a"]):
        other = FairSVC(order=order).fit(X, y, sensitive_features=a)
        np.testing.assert_allclose(other.decision_function(X), plain.decision_function(X))


def test_one_decision_for_everyone_never_wins_by_its_dfpr_of_zero():
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=600)
    X = rng.normal(size=(600, 1)) + a[:, None]
    y = X[:, 0] + 0.5 * rng.normal(size=600) > 1.2
    with pytest.warns(UserWarning, match="every training row one decision"):
        FairSVC(kernel="linear", order=[0, 1]).fit(X, y, sensitive_features=a)
    assert FairSVC(kernel="linear").fit(X, y, sensitive_features=a).score(X, y) > 0.85


def test_intersections_are_ordered_by_their_values():
    X, y, a = unequal()
    A = pd.DataFrame({"letter": a, "high": X[:, 1] > 0})
    order = [("a", True), ["a", False], ("b", True), ("b", False)]
    model = FairSVC(rho=0.3, order=order).fit(X, y, sensitive_features=A)
    means = pd.Series(model.decision_function(X))[y == 0].groupby([A["letter"], A["high"]]).mean()
    assert np.diff([means[tuple(group)] for group in order]).max() <= -0.1 + 1e-6


def test_a_group_whose_rows_are_all_absent_is_left_out():
    X, y, a = unequal()
    groups = Groups.of(np.r_[a, ["aa"]]).take(slice(0, -1))
    assert FairSVC("both").fit(X, y, sensitive_features=groups).order_ == ("group=a", "group=b")


def test_cross_validation_equals_separate_fits_and_builds_a_kernel_for_each_gamma(monkeypatch):
    X, y, a = unequal(300)
    built, build = [], estimator.exact_basis
    monkeypatch.setattr(estimator, "exact_basis", lambda X, gamma: built.append(gamma) or build(X, gamma))
    model = FairSVC(rho=[0.1, 0.3, 0.9], C=[0.3, 3], gamma=[0.1, 5], folds=3).fit(X, y, sensitive_features=a)
    assert built == [0.1, 5, 0.1]

    folds = deal_folds(Cells(Groups.of(a), y), 3, np.random.RandomState(0)).of_row
    for trial in model.cv_results_:
        decisions = np.empty_like(y)
        for out in folds == np.arange(3)[:, None]:
            alone = FairSVC("mt", trial["rho"], trial["C"], trial["gamma"])
            decisions[out] = alone.fit(X[~out], y[~out], sensitive_features=a[~out]).predict(X[out])
        assert (trial["accuracy"], trial["dfpr"]) == pytest.approx(((decisions == y).mean(), dfpr(decisions, y, a)))

    trials = pd.DataFrame(model.cv_results_)
    accurate = trials.loc[trials.query("rho == 0.1")["accuracy"].idxmax()]
    swept = trials[(trials["C"] == accurate["C"]) & (trials["gamma"] == accurate["gamma"])]
    assert model.best_params_ == swept.loc[swept["dfpr"].idxmin(), ["C", "gamma", "rho"]].to_dict()


@pytest.mark.parametrize(("slack", "rho"), [(None, 0.3), (0.5, 0.3), (0.02, 0.2), (0, 0.1)])
def test_the_search_keeps_within_its_slack_and_passes_over_a_collapsed_model(slack, rho):
    scores = {0.1: (0.8, 0.8, 0.2), 0.2: (0.79, 0.78, 0.1), 0.3: (0.75, 0.7, 0.05), 0.4: (0.7, 0.5, 0)}
    trials = [CVResult(1, 1, rho, *score) for rho, score in scores.items()]
    assert fairest(trials, trials[0], slack).rho == rho


def test_a_slack_lets_dfpr_choose_gamma():
    X, y, a = unequal(300)
    paper, traded = (
        FairSVC(gamma=[0.1, 0.3, 1, 3], folds=2, accuracy_slack=slack).fit(X, y, sensitive_features=a)
        for slack in (None, 0.1)
    )
    trials = pd.DataFrame(paper.cv_results_).set_index("gamma")
    within = trials[trials["accuracy"] >= trials["accuracy"].max() - 0.1]
    assert traded.gamma_ == within["dfpr"].idxmin() != trials["accuracy"].idxmax() == paper.gamma_


@pytest.mark.parametrize("options", [{}, {"C": 100, "gamma": 3.0}, {"kernel": "linear"}])
def test_probabilities_are_calibrated_on_new_rows(options):
    model = FairSVC(None, **options).fit(*unequal()[:2])
    X, y, _ = unequal(3000, seed=1)
    margins = model.decision_function(X)
    best = min(log_loss(y, probabilities(margins, slope)) for slope in np.geomspace(0.02, 5, 25))
    assert log_loss(y, model.predict_proba(X)) < best + 0.01


def test_probabilities_keep_the_sign_of_the_smallest_margin():
    margins = np.array([-1e-300, 0, 1e-300])
    assert (probabilities(margins, 1e-3)[:, 1] > 0.5).tolist() == [False, False, True]


def test_a_table_with_text_and_any_labels_is_paired_by_index_and_pickles():
    table = applicants(500)
    X, y, sex = table.drop(columns="approved"), table["approved"], table["sex"]
    model = FairSVC().fit(X, y, sensitive_features=sex)
    shuffled = FairSVC().fit(X, y[::-1], sensitive_features=sex.sample(frac=1, random_state=0))
    assert model.score(X, y) > 0.78
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(shuffled)).predict(X[X.columns[::-1]]), model.predict(X))


def test_inside_fair_classifier_it_gets_the_groups_and_decides_by_its_margin():
    X, y, a = unequal()
    model = FairClassifier("svm", treatment="fairbalance").fit(X, y, sensitive_features=a)
    margins = model.estimator_.decision_function(StandardScaler().fit_transform(X))
    assert model.estimator_.constraint_ == "mt"
    np.testing.assert_array_equal(model.predict(X), margins > 0)


def test_groups_reach_it_through_a_pipeline_and_a_grid_search():
    X, y, a = unequal(200)
    pipeline = make_pipeline(StandardScaler(), FairSVC("mt"))
    assert pipeline.fit(X, y, fairsvc__sensitive_features=a)[-1].order_
    with sklearn.config_context(enable_metadata_routing=True):
        grid = GridSearchCV(pipeline, {"fairsvc__rho": [0.1, 0.3]}, cv=2, error_score="raise")
        assert grid.fit(X, y, sensitive_features=a).best_estimator_[-1].order_


@pytest.mark.parametrize(("constraint", "label", "kind"), [("mt", "no", "negatives"), ("eo", "yes", "positives")])
def test_a_group_without_the_compared_label_is_named(constraint, label, kind):
    X, y, a = unequal(100)
    y = np.array(["no", "yes"])[y]
    weights = ~((a == "b") & (y == label))
    with pytest.raises(InputError, match=f"'group=b' has no {kind} .rows labelled '{label}'"):
        FairSVC(constraint).fit(X, y, weights, sensitive_features=a)


@pytest.mark.parametrize("options", [{}, {"kernel": "linear"}, {"solver": "nystroem"}])
def test_groups_that_look_alike_cannot_be_separated(options):
    X, y, _ = unequal(100)
    with pytest.raises(InputError, match=r"rho=0\.1 is infeasible.*same mean features"):
        FairSVC("mt", **options).fit(np.r_[X, X[::-1]], np.r_[y, y[::-1]], sensitive_features=np.repeat([0, 1], 100))


def test_constraints_that_contradict_each_other_are_named():
    X, y, a = unequal(100)
    with pytest.raises(InputError, match=r"infeasible.*epsilon=0\.01"):
        FairSVC("both", epsilon=0.01, kernel="linear").fit(X[:, 2:], y, sensitive_features=a)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraint": "MT"}, "Did you mean 'mt'"),
        ({"kernel": "poly"}, "Unknown kernel"),
        ({"rho": 50}, "rho is 50.*from 0 to 1"),
        ({"rho": [0.1, -0.1]}, "from 0 to 1"),
        ({"C": []}, "positive number"),
        ({"gamma": float("nan")}, "positive number"),
        ({"accuracy_slack": 2}, "None, or from 0 to 1"),
        ({"epsilon": -1}, "0 or more"),
        ({"order": "a"}, "list of the groups"),
        ({"order": ["a", "c"]}, "Unknown group in order 'c'"),
        ({"order": ["a", "a"]}, "each group once"),
    ],
)
def test_bad_settings_are_refused(options, message):
    X, y, a = unequal(50)
    with pytest.raises(InputError, match=message):
        FairSVC(**options).fit(X, y, sensitive_features=a)


def test_a_named_constraint_is_never_dropped_for_want_of_groups():
    with pytest.raises(InputError, match="Pass sensitive_features"):
        FairSVC("mt").fit(*unequal(50)[:2])


@pytest.mark.parametrize("order", ["auto", ["a", "b"], ["a", "stray", "b"]])
def test_a_group_under_min_cell_rows_is_left_out_of_the_constraint(order):
    X, y, a = unequal(200)
    a = np.array(["stray", *a[1:]])
    model = FairSVC("both", [0.2, 0.3], order=order, folds=2, min_cell_rows=10).fit(X, y, sensitive_features=a)
    assert model.order_ == ("group=a", "group=b")
    positives = [model.decision_function(X[(a == group) & (y == 1)]).mean() for group in "ab"]
    assert positives[0] == pytest.approx(positives[1], abs=1e-6)
