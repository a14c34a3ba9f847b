"""The gate's memory, on plain data: damage is held and named, and growth and drift are not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from evenodds.auditing.metrics import measure
from evenodds.auditing.outcomes import Outcomes
from evenodds.auditing.policy import Policy
from evenodds.config import parse_settings
from evenodds.core.groups import Cells, Groups
from evenodds.ingest.split import first_training_key, row_keys
from evenodds.promotion import drift
from evenodds.promotion.champion import champion_rules
from evenodds.promotion.memory import PastChampion, Today, remembered_rules
from evenodds.promotion.recognition import Snapshot, recognise

INPUTS = ["income", "debt", "job", "days_open"]


def people(rows=12_000, seed=0):
    rng = np.random.default_rng(seed)
    income, debt = rng.lognormal(10.5, 0.4, rows).round(), rng.gamma(2, 500, rows).round()
    table = pd.DataFrame(
        {
            "person": [f"p{seed}-{i}" for i in range(rows)],
            "income": income,
            "debt": debt,
            "job": rng.choice(["clerk", "nurse", "driver"], rows),
            "days_open": rng.integers(0, 2000, rows).astype(float),
            "sex": rng.choice(["F", "M"], rows),
        }
    )
    return table.assign(approved=(rng.random(rows) < score(table)).astype(int))


def score(table, noise=0):
    logit = (table["income"].fillna(38_000) - 38_000) / 6000 - (table["debt"] - 1000) / 2000
    logit += noise * np.random.default_rng(1).normal(size=len(table))
    return 0.5 + np.arctan(logit.to_numpy()) / np.pi


PEOPLE = people()
OLD, GROWN = PEOPLE.head(10_000), PEOPLE


def snapshot(table, by_id=False):
    if not by_id:
        table = table.drop(columns="person")
    content = [name for name in table if name != "approved"]
    key_columns = ["person"] if by_id else content
    trained = row_keys(table, key_columns) >= first_training_key(0.3)
    cells = Cells(Groups.of(table[["sex"]]), table["approved"].to_numpy())
    return Snapshot(table.reset_index(drop=True), cells, trained, content, key_columns, "person" if by_id else None)


def settings(by_id=False, **ingest):
    named = {"source": "x.csv", "label": "approved", "sensitive": ["sex"], "id": "person" if by_id else None}
    return parse_settings({"ingest": named | ingest})


def on_test_rows(data, noise):
    return Outcomes.scored(data.cells.take(~data.trained), score(data.table[~data.trained], noise))


def past(table=OLD, by_id=False, stored=True, version=1, noise=0):
    data = snapshot(table, by_id)
    profile = {
        "key_columns": data.key_columns,
        "groups": dict(zip(data.cells.groups.names, data.cells.counts.sum(1), strict=True)) | {"sex=(pooled)": 99},
        "features": {name: drift.profile(table[name]) for name in INPUTS},
    }
    remembered = version, settings(by_id), profile, measure(on_test_rows(data, noise)), INPUTS, 1
    return PastChampion(*remembered, lambda rows: score(rows, noise), data if stored else None)


def rules(table, champion=None, by_id=False, noise=0, sizes=None, best=None, vouched=None, **changes):
    data = snapshot(table, by_id)
    today = replace(Today(settings(by_id), data, INPUTS, 1, on_test_rows(data, noise), "inconclusive"), **changes)
    found = remembered_rules(today, champion or past(by_id=by_id), sizes or {1: len(OLD)}, best, vouched)
    return {rule.name: rule for rule in found}


def objections(*args, **kwargs):
    return {name: rule.reason for name, rule in rules(*args, **kwargs).items() if not rule.passed}


def shuffled(table, name, share=1.0):
    column, some = table[name].copy(), table.sample(frac=share, random_state=0).index
    column.loc[np.sort(some)] = column.loc[some].to_numpy()
    return table.assign(**{name: column})


def flipped(table, rows):
    return table.assign(approved=np.where(rows, 1 - table["approved"], table["approved"]))


NEW = GROWN.index >= len(OLD)
DAMAGE = {
    "labels flipped": (flipped(GROWN, True), "the label 'approved' has changed in 100%"),
    "labels shuffled": (shuffled(GROWN, "approved"), "the label 'approved' has changed in"),
    "one group's labels": (
        flipped(GROWN, (GROWN["sex"] == "F") & (GROWN["approved"] == 1) & (GROWN.index % 3 == 0)),
        "% of the rows of 'sex=F'",
    ),
    "a strong input shuffled": (shuffled(GROWN, "income"), "the input 'income' has other values"),
    "a weak input shuffled": (shuffled(GROWN, "job"), "the input 'job' has other values"),
    "two inputs shuffled": (shuffled(shuffled(GROWN, "debt").iloc[::-1], "job"), "the input 'debt' has other"),
    "a third of an input shuffled": (shuffled(GROWN, "income", 0.33), "the values of 'income' have changed"),
    "an input half emptied": (GROWN.assign(debt=GROWN["debt"].where(GROWN.index % 2 == 0)), "'debt' has lost 50%"),
    "an input of zeros": (GROWN.assign(debt=0.0), "the input 'debt'"),
    "groups shuffled": (shuffled(GROWN, "sex"), "the sensitive column 'sex' puts"),
    "cents": (GROWN.assign(income=GROWN["income"] * 100), "the input 'income' is about 100 times what it was"),
    "thousands": (GROWN.assign(debt=GROWN["debt"] / 1000), "the input 'debt' is about 0.001 times"),
    "cents in new rows": (GROWN.assign(income=GROWN["income"].mask(NEW, GROWN["income"] * 100)), "'income' is about"),
    "new labels flipped": (flipped(GROWN, NEW), "the label 'approved' seems to be reversed"),
}
SOUND = {
    "grown": GROWN,
    "slid": GROWN.tail(10_000),
    "other people": people(seed=1),
    "other people, with the same row numbers": people(seed=1),
    "labels corrected": flipped(GROWN, GROWN.index % 33 == 0),
    "a day later": GROWN.assign(days_open=GROWN["days_open"] + 1),
    "a raise and a repayment": GROWN.assign(income=(GROWN["income"] * 1.03).round(), debt=GROWN["debt"] * 0.95),
    "new people drift": flipped(GROWN, NEW & (GROWN.index % 4 == 0)),
    "reordered": GROWN.iloc[::-1, ::-1],
}


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_held_and_named_with_the_way_out(name, by_id):
    table, words = DAMAGE[name]
    (reason,) = objections(table, by_id=by_id).values()
    assert words in reason
    assert "--ignore-champion" in reason


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("name", SOUND)
def test_growth_drift_and_corrections_are_not_held(name, by_id):
    table, old = SOUND[name], OLD
    if "row numbers" in name:
        table, old = (rows.assign(row=np.arange(len(rows), dtype=float)) for rows in (table, old))
    assert objections(table, past(old, by_id), by_id) == {}


@pytest.mark.parametrize(
    ("name", "words"),
    [("labels flipped", "seems to be reversed"), ("a strong input shuffled", "auc has fallen"), ("cents", "'income'")],
)
def test_recorded_scores_catch_a_collapse_when_the_champions_data_is_gone(name, words):
    assert words in objections(DAMAGE[name][0], past(stored=False))["champion_score"]
    assert objections(GROWN, past(stored=False)) == {}


def test_data_that_was_vouched_for_tells_drift_from_damage_once_the_champions_rows_have_left():
    later = flipped(people(seed=1), PEOPLE.index % 4 == 0)
    assert list(objections(later.tail(10_000))) == ["champion_score"]
    assert objections(later.tail(10_000), vouched=snapshot(later.head(10_000))) == {}
    assert list(objections(flipped(later, True), vouched=snapshot(later.head(10_000)))) == ["seen_rows"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"favorable": 0}, "(`ingest.favorable`) was 1 and is now 0"),
        ({"settings": settings(label="approved==0")}, "`ingest.label` was 'approved' and is now 'approved==0'"),
        ({"settings": settings(sensitive=["sex", "age>40"])}, "`ingest.sensitive` was ['sex']"),
    ],
)
def test_a_changed_meaning_is_held_and_a_changed_spelling_is_not(changes, words):
    assert words in objections(GROWN, **changes)["same_meaning"]
    assert objections(GROWN, settings=settings(label=" Approved", sensitive=["SEX"], favorable="1")) == {}


@pytest.mark.parametrize("changing", [["days_open"], ["days_open", "debt"]])
@pytest.mark.parametrize("share", [1, 0.3, 0.01])
def test_the_champions_training_rows_are_found_although_columns_change(changing, share):
    before, table = snapshot(OLD), GROWN.copy()
    table.loc[table.sample(frac=share, random_state=0).index, changing] += 1
    now = snapshot(table)
    found = recognise(before, now)
    assert found.trained[: len(OLD)][before.trained].all()
    assert found.trained[~now.trained].mean() < before.trained.mean()
    assert sorted(found.changing) == sorted(changing)
    compared = rules(table)["as_useful_as_champion"]
    assert compared.evidence["rows"] == (~found.trained[~now.trained]).sum()
    assert "'days_open'" in compared.reason


def test_neither_trained_on_is_said_only_of_rows_with_an_id():
    assert "neither trained on" in rules(GROWN, by_id=True)["as_useful_as_champion"].reason
    later = SOUND["a day later"]
    assert "may have trained on" in rules(later, past(stored=False))["as_useful_as_champion"].reason


def test_an_id_that_is_set_later_finds_the_training_rows():
    with_ids = replace(snapshot(OLD, by_id=True), id=None, trained=snapshot(OLD).trained)
    found = recognise(with_ids, snapshot(GROWN, by_id=True))
    np.testing.assert_array_equal(found.trained[: len(OLD)], with_ids.trained)


def test_damage_shows_where_people_have_several_rows():
    visits = pd.concat([GROWN.assign(person=GROWN.index // 4)] * 2).astype({"person": str})
    champion = past(visits[visits.index < len(OLD)], by_id=True)
    assert objections(visits, champion, by_id=True) == {}
    assert "'approved'" in objections(flipped(visits, True), champion, by_id=True)["seen_rows"]


def test_strangers_who_look_alike_are_not_taken_for_the_same_people():
    def coarse(seed):
        table = people(seed=seed)
        return snapshot(
            table.assign(income=table["income"] // 2000, debt=table["debt"] // 200, days_open=table["days_open"] // 100)
        )

    assert len(recognise(coarse(0), coarse(1))) == 0


@pytest.mark.parametrize(("every", "held"), [(3, False), (1, True)])
def test_a_rare_label_may_be_corrected_and_may_not_be_lost(every, held):
    rare = OLD.assign(approved=(OLD["income"] > 75_000).astype(int))
    today = flipped(rare, (rare["approved"] == 1) & (rare.index % every == 0))
    assert ("seen_rows" in objections(today, past(rare))) == held


def test_cuts_in_a_row_add_up():
    assert objections(OLD.head(8500)) == {}
    held = objections(OLD.head(7225), past(OLD.head(8500), version=2), sizes={2: 8500, 1: 10_000})
    assert "shrunk to 7,225 rows from version 1's 10,000" in held["data"]


def test_small_losses_in_a_row_add_up():
    champion = past(GROWN, version=5, noise=1)
    assert objections(GROWN, champion, noise=1.02) == {}
    assert "than version 1" in objections(GROWN, champion, noise=1.02, best=past())["as_useful_as_recent"]


def test_labels_that_rot_a_little_each_night_add_up():
    champion, today = past(flipped(OLD, OLD.index % 100 < 9), version=4), flipped(OLD, OLD.index % 100 < 12)
    assert objections(today, champion) == {}
    assert "'approved' has changed in 12%" in objections(today, champion, best=past())["as_useful_as_recent"]


@pytest.mark.parametrize(("rows", "lost"), [(3, []), (60, ["sex=X"])])
def test_a_stray_group_may_vanish_and_a_real_one_may_not(rows, lost):
    champion = past(OLD.assign(sex=OLD["sex"].mask(OLD.index < rows, "X")))
    assert rules(GROWN, champion)["data"].evidence["lost_groups"] == lost


def with_rates(tprs, rows=4000):
    labels = np.tile(np.repeat([0, 1], rows), 2)
    decisions = np.concatenate([np.arange(rows) < rate * rows for tpr in tprs for rate in (0.1, tpr)])
    return Outcomes.scored(Cells(Groups.of(np.repeat([0, 1], 2 * rows)), labels), decisions * 1.0)


@pytest.mark.parametrize(
    ("tprs", "verdict", "failed"),
    [
        ([0.8, 0.8], "inconclusive", []),
        ([0.795, 0.795], "inconclusive", []),
        ([0.76, 0.76], "pass", ["as_useful_as_champion"]),
        ([0.88, 0.8], "inconclusive", ["as_fair_as_champion"]),
        ([0.88, 0.8], "pass", []),
    ],
)
def test_a_model_may_not_be_clearly_worse_than_the_champion(tprs, verdict, failed):
    found = champion_rules(Policy(), with_rates(tprs), with_rates([0.8, 0.8]), verdict, "")
    assert [rule.name for rule in found if not rule.passed] == failed
