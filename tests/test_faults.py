"""Whatever goes wrong, the champion still loads, no history is lost, and the next run ends well."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from evenodds.errors import InputError
from tests.workspaces import (
    ROWS,
    cli,
    command,
    configure,
    eventually,
    gate_json,
    history,
    registry_of,
    retrain,
    run_stages,
    running,
    write_source,
)

# Python loads this into every process of a run. They all die as one of them opens the file that KILL_AT matches.
KILL_SWITCH = """
import os, re, signal, sys
def watch(event, details):
    if event == "open" and "w" in str(details[1]) and re.search(os.environ["KILL_AT"], str(details[0])):
        os.killpg(0, signal.SIGKILL)
sys.addaudithook(watch)
"""
# Each is written once the step has left part of its work.
KILL_POINTS = {
    "probe": r"data/probe/.*train\.json",
    "ingest": r"data/ingest/.*summary\.json",
    "validate": r"data/validate/.*checks\.json",
    "weight": r"data/weight/treated",
    "train": r"data/train/fairbalance\.model",
    "evaluate": r"data/evaluate/audits",
    "report": r"/weights\.json",
}
KILLED_BEFORE_THE_ALIAS_MOVES = """
import os, signal
from evenodds.tasks.promote import Registry, Workspace, promote
Registry.crown = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
promote(Workspace.find())
"""


def test_a_run_killed_in_each_stage_and_during_promotion(shipped, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(KILL_SWITCH)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))

    def killed_run(place):
        with running(shipped, "evenodds run", PYTHONPATH=path, KILL_AT=place) as run:
            assert run.wait(300) == -signal.SIGKILL
            return run.log.read_text()

    write_source(shipped, 2 * ROWS)
    for stage, place in KILL_POINTS.items():
        assert re.findall(r"^\w+$", killed_run(place), re.M)[-1] == stage
        assert history(shipped) == (1, [1])

    killed_run(r"reports/.*logged\.json")
    assert subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_ALIAS_MOVES], cwd=shipped).returncode < 0
    assert history(shipped) == (1, [1, 2])
    killed_run(r"reports/.*gate\.json")
    assert history(shipped) == (2, [1, 2])

    (shipped / "dvc.lock").write_text((shipped / "dvc.lock").read_text()[:700])  # DVC rewrites it in place
    assert "Promoted" in command(shipped, "evenodds run")
    assert history(shipped) == (2, [1, 2])
    with registry_of(shipped) as registry:
        runs = registry.store.search("tags.`evenodds.kind` = 'retrain'", most=10)
    assert [run.info.status for run in runs] == ["FINISHED", "KILLED", "FINISHED"]


def test_two_runs_at_once_then_settings_reverted(shipped):
    original, first = (shipped / "params.yaml").read_text(), gate_json(shipped)
    configure(shipped, {"train.candidates": {"baseline": {"treatment": "none", "options": {"C": 0.01}}}})
    with running(shipped, "evenodds run") as run:
        eventually(lambda: "train" in run.log.read_text().splitlines())
        os.killpg(run.pid, signal.SIGSTOP)
        assert "Another run is using" in command(shipped, "evenodds run", code=75)
        command(shipped, "dvc repro", code=255)
        assert cli(shipped, "rollback") == 75
        os.killpg(run.pid, signal.SIGCONT)
        assert run.wait(300) == 0
    assert history(shipped) == (2, [1, 2])

    (shipped / "params.yaml").write_text(original)
    assert "fitted" not in command(shipped, "evenodds run")  # DVC restored the models
    assert (gate_json(shipped)["candidates"], gate_json(shipped)["mlflow"]) == (first["candidates"], first["mlflow"])
    assert history(shipped) == (3, [1, 2, 3])


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("filling a disk needs the right to mount a small one")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk(shipped, small_disk, capsys):
    root = shutil.copytree(shipped, small_disk / "loans", symlinks=True)
    assert history(root) == (1, [1])
    write_source(root, 2 * ROWS)

    def leave_free(size):
        (small_disk / "filler").write_bytes(b"")
        (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - size))

    for size in (0, 100_000):
        leave_free(size)
        assert "disk is full" in command(root, "evenodds run", code=75).lower()
        assert history(root) == (1, [1])

    leave_free(10_000_000)
    configure(root, {"promote.baseline_margin": 0.06})
    run_stages(root)
    for size in (0, 20_000, 300_000):  # while logging to MLflow
        leave_free(size)
        assert cli(root, "stage report") == 75
        assert "full" in capsys.readouterr().err
        assert history(root) == (1, [1])
    (small_disk / "filler").unlink()
    assert retrain(root)["decision"] == "promoted"
    assert history(root) == (2, [1, 2])


@pytest.mark.parametrize("bytes_kept", [0, 37, 150, 150_003])
def test_an_emptied_or_half_written_source_ships_nothing(shipped, bytes_kept):
    os.truncate(shipped / "loans.csv", bytes_kept)
    with contextlib.suppress(InputError):
        assert retrain(shipped)["decision"] == "held"
    assert history(shipped)[0] == 1


def test_a_copy_never_writes_into_the_original_and_a_moved_workspace_keeps_its_history(shipped, tmp_path):
    def files():
        return {path: path.read_bytes() for path in shipped.rglob("*") if path.is_file()}

    assert history(shipped) == (1, [1])
    before = files()
    copy = shutil.copytree(shipped, tmp_path / "copy #1 (50%)")  # as a file manager copies: links become files
    write_source(copy, 2 * ROWS)
    assert retrain(copy)["champion"] == 2
    assert files() == before
    assert (copy / "mlflow.db").resolve() == copy / "mlruns" / "mlflow.db"

    shutil.rmtree(shipped)
    moved = copy.rename(tmp_path / "déplacé")
    assert history(moved) == (2, [1, 2])
    assert retrain(moved)["decision"] == "unchanged"
