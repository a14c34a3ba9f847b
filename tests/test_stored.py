"""What a release stored opens in every later one. The files in tests/stored/ must never be edited."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evenodds import shipped
from evenodds.config import load_settings
from evenodds.errors import InputError
from evenodds.shipped import ShippedModel

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.model")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_scores_as_it_did(path):
    rows = pd.read_csv(path.with_name("scored.csv"))
    np.testing.assert_allclose(ShippedModel.load(path).score(rows), rows[path.stem], atol=1e-4)


@pytest.mark.parametrize("name", ["baseline", "equalized", "svm"])
def test_a_model_of_format_1_decides_sound_rows_as_it_did_and_refuses_others(name):
    model, rows = ShippedModel.load(STORED / "1" / f"{name}.model"), pd.read_csv(STORED / "1" / "scored.csv")
    np.testing.assert_allclose(model.predict(rows)["score"], rows[name], atol=1e-4)
    rows.loc[1, "hours"], rows.loc[2, "income"], rows.loc[3, "applied"] = np.nan, 3997.0, "2027-06-01"
    assert model.predict(rows)["refusal"].dropna().to_dict() == {
        1: "hours is blank",
        2: "income is far outside training",
    }
    for damage in ({"income": rows["income"] * 100}, {"income": rows["income"] / 100}, {"job": "pilot"}):
        with pytest.raises(InputError, match=f"values of '{next(iter(damage))}'"):
            model.predict(rows.assign(**damage))


def test_stored_settings_mean_what_they_did():
    settings = load_settings(STORED / "1" / "params.yaml")
    assert (settings.ingest.sensitive, settings.evaluate.tolerance) == (["sex", "age>40"], 0.1)
    assert list(settings.candidates) == ["baseline", "equalized", "svm"]
    assert settings.candidates["equalized"].equalize


def test_a_model_loads_after_its_class_has_moved(tmp_path, monkeypatch):
    stored = STORED / "1" / "baseline.model"
    (tmp_path / "old.model").write_bytes(stored.read_bytes().replace(b"evenodds.classifier", b"evenodds.old_module"))
    monkeypatch.setitem(shipped.MOVED, "evenodds.old_module", "evenodds.training.classifier")
    assert ShippedModel.load(tmp_path / "old.model").features == ShippedModel.load(stored).features


def test_a_model_from_a_later_release_is_refused_by_name(tmp_path):
    (tmp_path / "new.model").write_bytes(pickle.dumps({"format": shipped.FORMAT + 1}))
    with pytest.raises(InputError, match="Upgrade evenodds"):
        ShippedModel.load(tmp_path / "new.model")
