"""What is known of one person stays out of models, caches and studies, and a user's files and settings stay usable."""

import json
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.base import ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

from evenodds import FairClassifier, InputError
from evenodds.models.privacy import refuse_stored_text
from evenodds.sources.options import ReadOptions
from evenodds.tables.rules import read_labels
from evenodds.tasks.versioning.stages import write_outputs
from evenodds.workspace import Workspace
from tests.samples import applicants
from tests.test_people_and_small_groups import workspace
from tests.workspaces import cli, configure


def with_notes(rows=300):
    table = applicants(rows)
    return table.assign(note=[f"Called Name{row} about the {job} loan" for row, job in enumerate(table["job"])])


def reading_notes(step, column="note"):
    return make_pipeline(make_column_transformer((step, column)), LogisticRegression())


class NoteReader(ClassifierMixin, Pipeline):
    def __init__(self):
        super().__init__(reading_notes(TfidfVectorizer()).steps)


@pytest.mark.parametrize(
    ("estimator", "refused"),
    [
        (reading_notes(OneHotEncoder(handle_unknown="ignore"), ["note"]), True),
        (reading_notes(TfidfVectorizer()), True),
        (reading_notes(TfidfVectorizer(min_df=5)), False),
        (reading_notes(HashingVectorizer(n_features=64)), False),
        (None, False),
    ],
)
def test_a_model_may_read_free_text_and_may_not_store_what_is_rare_in_it(estimator, refused):
    table = with_notes()
    inputs = table[["income", "note"]]
    model = FairClassifier(estimator, "none").fit(inputs, table["approved"], sensitive_features=table["sex"])
    assert (b"ame17" in pickle.dumps(model)) == refused
    if refused:
        with pytest.raises(InputError, match="'note' that under five people share"):
            refuse_stored_text(model, inputs, index_is_id=False)
    else:
        refuse_stored_text(model, inputs, index_is_id=False)


def test_the_train_stage_refuses_a_model_that_stores_notes(tmp_path):
    root = workspace(tmp_path, with_notes(), "--allow note")
    configure(root, {"train.candidates": {"own": {"model": f"{__name__}.NoteReader", "treatment": "none"}}})
    for stage in ("ingest", "weight"):
        write_outputs(Workspace(root), stage)
    with pytest.raises(InputError, match=r"'own' could not be trained.*'note'"):
        write_outputs(Workspace(root), "train")
    assert not list(root.rglob("*.model"))


def test_a_stored_image_model_adds_nothing_to_the_cache(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from safetensors.torch import save_file

    from evenodds.models.vision import VGG16Classifier
    from tests.drawings import SIZE, draw, thin_weights

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    save_file(thin_weights(), weights := tmp_path / "thin.safetensors")
    photos = draw(tmp_path, 40)["photo"]
    model = VGG16Classifier("head", weights=weights, size=SIZE, device="cpu").fit(photos[:30], np.arange(30) % 2)
    scores = pickle.loads(pickle.dumps(model)).predict_proba(photos)
    assert len(list((tmp_path / "evenodds/vision/features").iterdir())) == 30
    np.testing.assert_array_equal(scores, model.predict_proba(photos))


def test_a_study_states_no_label_of_a_tiny_group(tmp_path, monkeypatch):
    from evenodds.study.fairbalance import PRESET
    from evenodds.study.ledger import open_ledger
    from evenodds.study.page import publish
    from evenodds.study.plan import Request
    from evenodds.tasks.study import load
    from tests.test_study import run

    table = applicants(600)
    table.loc[:3, "sex"] = "X"
    monkeypatch.chdir(workspace(tmp_path, table))
    results, _ = run(tmp_path / "out", load("workspace", Request(repeats=1), tmp_path))
    with open_ledger(tmp_path / "out") as ledger:
        publish(results, PRESET, {}, ledger)
    assert set(pd.read_csv(tmp_path / "out/groups.csv")["group"]) == {"sex=Female", "sex=Male"}
    sizes = pd.read_csv(tmp_path / "out/datasets.csv", index_col="group")
    assert sizes["positive_share"].isna().to_dict() == {"sex=Female": False, "sex=Male": False, "sex=X": True}


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).parent / "stored" / "1" / "workspace.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "loans"


@pytest.mark.parametrize("name", ["mine.csv", "mine.parquet"])
def test_predictions_replace_only_predictions(old, capsys, name):
    getattr(applicants(10), f"to_{name.partition('.')[2]}")(old / name)
    before = (old / name).read_bytes()
    assert cli(old, f"predict new.csv -o {name}") == 2
    assert "holds no predictions" in capsys.readouterr().err
    assert (old / name).read_bytes() == before
    (old / name).unlink()
    assert [cli(old, f"predict new.csv -o {name}") for _ in range(2)] == [0, 0]


def test_old_settings_with_a_url_query_open_and_start_no_run(old):
    url = "http://127.0.0.1/loans.csv?format=csv"
    configure(old, {"ingest.source": url})
    for path in (old / "mlruns").rglob("settings.json"):
        settings = json.loads(path.read_text())
        settings["ingest"]["source"] = url
        path.write_text(json.dumps(settings))
    lines = ["status", "predict new.csv -o out.csv", "rollback"]
    assert [cli(old, line) for line in lines] == [0] * len(lines)
    with pytest.raises(InputError, match="environment variable"):
        Workspace(old).check_settings()


@pytest.mark.parametrize(("word", "values"), [("yes", ["yes", "no"]), ("no", ["No", "Yes"]), ("on", ["on", "off"])])
def test_a_favourable_word_that_pyyaml_made_a_boolean_means_the_same(tmp_path, word, values):
    typed = f"ingest: {{source: a.csv, label: y, sensitive: sex, favorable: {word}}}"
    (tmp_path / "params.yaml").write_text(yaml.safe_dump(yaml.safe_load(typed)))
    labels = read_labels(pd.DataFrame({"y": values}), "y", Workspace(tmp_path).settings.ingest.favorable)
    assert (labels.values.tolist(), labels.classes[1]) == ([1, 0], values[0])


@pytest.mark.parametrize("codec", ["hex", "base64", "rot13", "zlib", "undefined"])
def test_a_codec_that_is_no_text_encoding_is_refused(codec):
    with pytest.raises(InputError, match="the name of a text encoding"):
        ReadOptions.of({"encoding": codec})
