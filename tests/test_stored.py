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
    np.testing.assert_allclose(ShippedModel.load(path).predict(rows)["score"], rows[path.stem], atol=1e-4)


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
