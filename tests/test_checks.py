"""The validate stage, with the real Great Expectations."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from evenodds.ingest.ingested import Ingested
from tests.samples import applicants
from tests.workspaces import cli

PEOPLE = applicants(1500)
RNG = np.random.default_rng(0)
WOMEN, APPROVED = PEOPLE["sex"] == "Female", PEOPLE["approved"] == "yes"


@pytest.fixture
def validate(tmp_path, capsys, monkeypatch):
    """Gives the exit code, the message and the names of the failed checks."""
    # MLflow's part in a failure is tested with the whole pipeline.
    monkeypatch.setattr("evenodds.tasks.versioning.stages.record_failure", lambda *_: None)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/unused.db")

    def run(table, ingest=None, **checks):
        table.to_csv(tmp_path / "a.csv", index=False)
        ingest = {"source": "a.csv", "label": "approved", "sensitive": ["sex"]} | (ingest or {})
        (tmp_path / "params.yaml").write_text(json.dumps({"ingest": ingest, "validate": checks}))
        (tmp_path / "dvc.yaml").touch()
        assert cli(tmp_path, "stage ingest") == 0
        code = cli(tmp_path, "stage validate")
        saved = json.loads((tmp_path / "data" / "validate" / "checks.json").read_text())
        assert saved["success"] == (code == 0)
        return code, capsys.readouterr().err, [check["name"] for check in saved["checks"] if not check["success"]]

    return run


def test_sound_data_passes_silently(validate):
    assert validate(PEOPLE, columns=["income", "JOB"]) == (0, "", [])


def test_an_empty_cell_is_marked_in_the_table_of_counts(validate, tmp_path):
    code, message, failed = validate(PEOPLE[~(WOMEN & APPROVED)])
    assert (code, failed) == (
        2,
        ["share of training rows in groups too small to weight", "groups large enough to weight"],
    )
    rows = {
        side: Ingested(tmp_path / "data" / "ingest").dataset(side, ["sex", "approved"]) for side in ("train", "test")
    }
    train, test = (pd.crosstab(data.features["sex"], data.features["approved"]).to_numpy() for data in rows.values())
    assert [line.split() for line in message.splitlines()[2:5]] == [
        ["group", "train", "no", "train", "yes", "test", "no", "test", "yes"],
        ["sex=Female", str(train[0, 0]), "0*", str(test[0, 0]), "0"],
        ["sex=Male", *map(str, [*train[1], *test[1]])],
    ]
    assert "ingest.pool" in message


@pytest.mark.parametrize("stray", [None, "Femal"])
def test_a_stray_value_of_a_sensitive_column_does_not_stop_the_run(validate, stray):
    assert validate(PEOPLE.assign(sex=[stray, *PEOPLE["sex"][1:]]))[0] == 0


def test_a_large_group_that_lacks_a_label_fails_unless_it_is_listed(validate):
    table = PEOPLE.assign(sex=PEOPLE["sex"].mask(~APPROVED & (PEOPLE.index < 300), "X"))
    assert [validate(table, ingest)[0] for ingest in ({}, {"pool": ["sex=X"]})] == [2, 0]


def test_a_cell_with_exactly_the_minimum_passes(validate, tmp_path):
    validate(PEOPLE)
    least = int(Ingested(tmp_path / "data" / "ingest").cells("train").counts.min())
    assert [validate(PEOPLE, min_cell_rows=rows)[0] for rows in (least, least + 1)] == [0, 2]


WORDS = [" ".join(RNG.choice(["late", "paid", "new", "big", "loan", "car", "home"], 7)) for _ in range(1500)]
FAULTS = {
    "one group": (PEOPLE[WOMEN], "groups large enough to weight", "All rows are in one group"),
    "column gone": (PEOPLE.drop(columns="hours"), "columns named hours", "'hours' is gone"),
    "few labels": (PEOPLE.assign(approved=PEOPLE["approved"][:600]), "share of rows set aside", "900 with no label"),
    "sparse": (PEOPLE.assign(age=PEOPLE["age"][:600]), "share missing from age", "'age' is missing in 60%"),
    "id": (PEOPLE.assign(age=range(1500)), "signs of an id or free text in age", "'age' looks like an id"),
    "text": (PEOPLE.assign(age=WORDS), "signs of an id or free text in age", "'age' looks like free text"),
    "leak": (PEOPLE.assign(age=APPROVED * 7), "balanced accuracy of age alone", "'age' seems to leak the label"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_fails_its_own_check(validate, fault):
    table, check, problem = FAULTS[fault]
    code, message, failed = validate(table, columns=["hours"])
    assert (code, failed) == (2, [check])
    assert problem in message
    assert re.search(r"^sex=Female( +\d+){4}$", message, re.M)
    assert "params.yaml" in message.splitlines()[-1]


@pytest.mark.parametrize("fault", ["sparse", "id", "leak"])
def test_an_allowed_input_passes(validate, fault):
    assert validate(FAULTS[fault][0], allow=["age"])[0] == 0


def test_a_label_that_one_side_lacks_fails(validate):
    table = PEOPLE.assign(approved=["yes"] + ["no"] * 1499)
    code, message, _ = validate(table)
    assert code == 2
    assert re.search("No (train|test) row has the label yes", message)


def test_a_split_of_few_distinct_rows_fails(validate):
    code, message, failed = validate(PEOPLE[["job", "sex", "approved"]])
    assert code == 2
    assert "distinct test rows" in failed
    assert "only 8 distinct contents" in message
    assert validate(PEOPLE[["job", "sex", "approved"]].assign(person=range(1500)), {"id": "person"})[0] == 0
