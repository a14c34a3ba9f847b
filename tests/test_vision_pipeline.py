"""Images through the same commands as tables."""

import base64
import json
import re
import shutil
import sys
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

pytest.importorskip("torch")

from safetensors.torch import save_file

from evenodds.study.design import StudyResults
from evenodds.study.faces import PRESET
from evenodds.study.ledger import open_ledger
from evenodds.study.plan import Request
from evenodds.tasks import probe, study
from evenodds.workspace import Workspace
from tests.drawings import SIZE, draw, thin_weights
from tests.workspaces import cli, command, configure, eventually, gate_json, retrain, running

THIN = {"weights": "thin.safetensors", "size": SIZE, "device": "cpu"}
# Each process notes its weights after an unbroken fit, and after one that was stopped and resumed.
WITNESS = """
import contextlib, os, unittest.mock
import numpy as np
from evenodds.models.vision import VGG16Classifier, tuning

class Witness(VGG16Classifier):
    def fit(self, X, y, sample_weight=None, *, sensitive_features=None):
        if sample_weight is None:  # the untreated twin
            return super().fit(X, y, sensitive_features=sensitive_features)

        def fitted():
            VGG16Classifier.fit(self, X, y, sample_weight, sensitive_features=sensitive_features)
            return self.scorer_.arrays["conv12_weight"]

        def stop_late(share_done, real=tuning._one_cycle):
            return real(share_done) if share_done < 0.7 else 1 / 0

        unbroken = fitted()
        with unittest.mock.patch.object(tuning, "_one_cycle", stop_late), contextlib.suppress(ZeroDivisionError):
            fitted()
        np.save(f"rank{os.environ['RANK']}.npy", [unbroken, fitted()])
        return self
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory, add_database):
    """A workspace with the candidates that `init` proposes, after one run."""
    root = tmp_path_factory.mktemp("images") / "photos"
    table = draw(root / "pictures", 1000)
    table.assign(photo=[f"pictures/{Path(path).name}" for path in table["photo"]]).to_csv(root / "t.csv", index=False)
    save_file(thin_weights(), root / "thin.safetensors")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(root.parent))
        patch.chdir(root)
        assert cli(root, "init . --data t.csv --image photo --label hired --favorable yes --sensitive team") == 0
        add_database(root)
        options = {f"train.candidates.{name}.options": dict(THIN) for name in Workspace(root).settings.candidates}
        configure(root, options | {"evaluate.tolerance": 0.25})
        retrain(root)
        yield root


def test_the_gate_ships_a_treated_model(trained):
    metrics = json.loads((trained / "reports/metrics.json").read_text())
    assert metrics["baseline"]["smaod"] > 0.2 > 0.1 > metrics["fairbalance"]["smaod"]
    assert gate_json(trained)["passed"] and gate_json(trained)["candidate"] != "baseline"
    assert "team=red" in (trained / "reports/report.html").read_text()


def test_dvc_versions_the_images_and_notices_a_changed_one(trained):
    from evenodds.tasks.versioning.repository import open_dvc

    (copy := next((trained / "data/ingest/images").iterdir())).unlink()
    with open_dvc(trained) as repo:
        repo.checkout([f"{trained / 'dvc.yaml'}:ingest"], force=True)
    assert copy.read_bytes().startswith(b"\x89PNG")

    for stage, path in (("ingest", trained / "pictures/0-5.png"), ("train", trained / "thin.safetensors")):
        before, content = (stamp := trained / f"data/probe/{stage}.json").read_text(), path.read_bytes()
        path.write_bytes(content + b"\0")
        probe.run(Workspace(trained))
        path.write_bytes(content)
        assert {**json.loads(stamp.read_text()), "code": ""} != {**json.loads(before), "code": ""}
        probe.run(Workspace(trained))


def test_predict_and_serve_need_only_the_image(trained, tmp_path):
    rows = draw(tmp_path, 12, seed=5)
    pd.DataFrame({"photo": [Path(path).name for path in rows["photo"]]}).to_csv(tmp_path / "new.csv", index=False)
    assert cli(trained, f"predict {tmp_path / 'new.csv'} -o {tmp_path / 'out.csv'}") == 0
    written = pd.read_csv(tmp_path / "out.csv")
    assert set(written["prediction"]) == {"yes", "no"}

    with running(trained, "evenodds serve --port 0", XDG_CACHE_HOME=str(tmp_path / "empty")) as server:
        url = eventually(lambda: re.search(r"http://127\.0\.0\.1:\S+", server.log.read_text()))[0]

        def post(photos):
            return httpx.post(url, json={"dataframe_records": [{"photo": photo} for photo in photos]}, timeout=120)

        answers = post(base64.b64encode(Path(path).read_bytes()).decode() for path in rows["photo"]).json()
        assert [row["score"] for row in answers["predictions"]] == pytest.approx(written["score"].tolist())
        assert post(rows["photo"]).status_code == post(["aGVsbG8="]).status_code == 400


def test_the_faces_preset_runs_and_sets_the_paper_beside_it(trained, tmp_path):
    request = Request("faces", ("workspace",), options=THIN, repeats=1)
    with open_ledger(tmp_path / "study") as ledger:
        results = study.fit([study.load("workspace", request, tmp_path)], ledger, None)
    gaps = results.metrics.query("split == 'test'").set_index("treatment")["smaod"]
    assert len(gaps) == 4 and gaps.drop("none").max() < gaps["none"] / 2

    renamed = StudyResults(results.metrics.assign(dataset="scut"), results.groups.assign(dataset="scut"), ("scut",))
    table = PRESET.sections(renamed)[0].tables["table-xx"].set_index(["treatment", "source"])["smaod"]
    assert (table["none", "this study"], table["none", "the paper"]) == (f"{gaps['none']:.3f}", "0.10")


def test_two_processes_under_torchrun_train_one_model(trained, tmp_path):
    root = shutil.copytree(
        trained, tmp_path / "copy", ignore=shutil.ignore_patterns("pictures", "ml*", ".dvc", "train")
    )
    (root / "witness.py").write_text(WITNESS)
    options = {"mode": "fast", "epochs": 2, "batch_size": 30, "learning_rate": 0.003, "checkpoint_seconds": 0}
    tuned = {"model": "witness.Witness", "options": THIN | options}
    heads = {name: {"model": "vgg16", "treatment": name, "options": dict(THIN)} for name in ("none", "fairbalance")}
    configure(root, {"train.candidates": {"tuned": tuned, **heads}})
    launch = "torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    printed = command(root, f"{sys.executable} -m {launch} --local-addr 127.0.0.1 -m evenodds stage train")
    assert printed.count("fitted tuned") == printed.count("Resuming") == 1
    weights = np.concatenate([np.load(root / f"rank{rank}.npy") for rank in (0, 1)])
    assert (weights == weights[0]).all()

    def held_scores(workspace, name):
        return np.load(workspace / f"data/train/{name}.npz")["test"]

    alone = held_scores(trained, "fairbalance")
    np.testing.assert_allclose(held_scores(root, "fairbalance"), alone, atol=1e-3)
    assert np.corrcoef(held_scores(root, "tuned"), alone)[0, 1] > 0.8
