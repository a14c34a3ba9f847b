"""What params.yaml's values are taken to mean."""

import pytest

from evenodds.config import Candidate, load_settings, notification_settings


@pytest.mark.parametrize("model", ["svm", "evenodds.FairSVC", "evenodds.models.svm:FairSVC"])
def test_a_constrained_svm_is_no_baseline_by_any_name(model):
    assert not Candidate(model=model, treatment="none").untreated
    assert Candidate(model=model, treatment="none", options={"constraint": None}).untreated


def test_an_unquoted_date_is_text(tmp_path):
    (path := tmp_path / "params.yaml").write_text(
        "ingest: {source: a.csv, label: ok, sensitive: sex, read: {missing: [1900-01-01]}}"
    )
    assert load_settings(path).ingest.read == {"missing": ["1900-01-01"]}
    assert notification_settings(path) is None
