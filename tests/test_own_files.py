"""A user's files are never deleted, overwritten or hidden, and nobody else reads the rows."""

import json
import shutil
import stat

import pytest
import yaml

from evenodds._support.files import replacing
from evenodds.config import load_settings, parse_settings
from evenodds.errors import InputError
from evenodds.tasks.versioning.outputs import MANIFEST, refuse_users_files
from evenodds.tasks.versioning.pipeline import Pipeline
from evenodds.tasks.versioning.scaffold import render_settings
from evenodds.workspace import STAGES_WITH_ROWS, Workspace
from tests.samples import applicants
from tests.workspaces import cli, command, configure, gate_json

INIT = "init . --data loans.csv --label approved --favorable yes --sensitive sex"
IN_THE_WAY = [
    "data/train/mine.csv",
    "data/train/baseline.model",
    "data/ingest/train.parquet",
    "data/evaluate/2024/notes.json",
    "data/probe/train.json",
    "data/weight",
    "reports/metrics.json",
    "reports/report.html",
    "reports/gate.json",
]


def write_mine(root, name):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text("mine")


@pytest.fixture
def project(tmp_path):
    applicants(1000).to_csv(tmp_path / "loans.csv", index=False)
    return tmp_path


@pytest.mark.parametrize("name", IN_THE_WAY)
def test_init_refuses_a_folder_where_a_run_would_take_a_file(project, capsys, name):
    write_mine(project, name)
    before = sorted(project.rglob("*"))
    assert cli(project, INIT) == 2
    assert name in capsys.readouterr().err
    assert sorted(project.rglob("*")) == before


def test_the_first_run_refuses_files_that_came_after_init(project, capsys):
    assert cli(project, INIT) == 0
    for name in IN_THE_WAY:
        write_mine(project, name)
    assert cli(project, "stage probe") == 2
    assert f"and {len(IN_THE_WAY) - 5} more, which evenodds did not write" in capsys.readouterr().err
    assert {(project / name).read_text() for name in IN_THE_WAY} == {"mine"}


def test_a_file_put_among_a_stages_outputs_stops_every_way_of_running(shipped):
    write_mine(shipped, "data/train/mine.npz")
    configure(shipped, {"train.seed": 1})
    assert "data/train/mine.npz" in command(shipped, "dvc repro", code=255)
    assert "data/train/mine.npz" in gate_json(shipped)["reason"]
    assert cli(shipped, "stage train") == 2
    with pytest.raises(InputError, match=r"mine\.npz"):
        Pipeline(Workspace(shipped)).reproduce("train")
    assert (shipped / "data/train/mine.npz").read_text() == "mine"


def test_outputs_from_before_manifests_are_told_from_the_users(shipped):
    shutil.rmtree(shipped / "data")
    released = ["ingest/test.parquet", "ingest/images/" + "0a" * 16, "train/baseline.npz", "evaluate/fairbalance.png"]
    for name in released:
        write_mine(shipped, f"data/{name}")
    configure(shipped, {"train.candidates": {"renamed": {"treatment": "none"}}})
    refuse_users_files(Workspace(shipped))
    write_mine(shipped, "data/train/mine.npz")
    with pytest.raises(InputError, match=r"overwrite data/train/mine\.npz, which"):
        refuse_users_files(Workspace(shipped))


def test_a_newer_manifest_is_refused_by_name(shipped):
    (shipped / "data" / "train" / MANIFEST).write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="has format 2"):
        refuse_users_files(Workspace(shipped))


def test_init_only_adds_to_ignore_files_and_hides_nothing_of_the_users(project):
    mine = ["data/raw.csv", "data/extracts/2024.csv", "mlruns/0/meta.yaml", "reports/q1.pdf", "study/plan.txt"]
    for name in mine:
        write_mine(project, name)
    (project / ".gitignore").write_bytes(ignored := b"# caf\xe9\r\n*.log")
    assert cli(project, INIT) == 0
    assert (project / ".gitignore").read_bytes().startswith(ignored + b"\n")
    assert set(mine) <= set(command(project, "git ls-files --others --exclude-standard").splitlines())
    assert stat.S_IMODE((project / "data").stat().st_mode) == stat.S_IMODE((project / "study").stat().st_mode)


def test_a_lock_file_with_a_merge_conflict_is_kept(shipped):
    lock = shipped / "dvc.lock"
    lock.write_text(conflict := f"<<<<<<< HEAD\n{lock.read_text()}=======\n{lock.read_text()}>>>>>>> theirs\n")
    with pytest.raises(InputError, match="merge conflict"):
        Pipeline(Workspace(shipped)).stages()
    assert lock.read_text() == conflict


def open_to_others(root):
    """The files that another user could read."""

    def allows(path, bit):
        return path.stat().st_mode & (bit | bit << 3)

    files = [path.relative_to(root) for path in root.rglob("*") if path.is_file() and not path.is_symlink()]
    return {
        file.as_posix()
        for file in files
        if allows(root / file, stat.S_IROTH) and all(allows(root / folder, stat.S_IXOTH) for folder in file.parents)
    }


def test_only_the_owner_reads_rows_and_models_in_an_older_workspace_too(first_run, shipped):
    for path in shipped.rglob("*"):
        if not path.is_symlink():
            path.chmod(0o755 if path.is_dir() else 0o644)
    write_mine(shipped, "data/raw.csv")
    assert cli(shipped, "status") == 0
    closed = (".evenodds/", ".dvc/cache/", ".dvc/tmp/", "mlruns/", *(f"data/{name}/" for name in STAGES_WITH_ROWS))
    for root in (first_run[0], shipped):
        assert [name for name in open_to_others(root) if name.startswith(closed)] == []
        assert stat.S_IMODE((root / "data/ingest/train.parquet").stat().st_mode) == 0o600
    assert {"data/raw.csv", "reports/report.html"} <= open_to_others(shipped)


def test_a_private_file_is_never_open_while_it_is_written(tmp_path):
    with replacing(tmp_path / "rows.csv", private=True) as draft:
        draft.write_text("rows")
        assert open_to_others(tmp_path) == set() and stat.S_IMODE(draft.stat().st_mode) == 0o600
    assert stat.S_IMODE((tmp_path / "rows.csv").stat().st_mode) == 0o600


def test_settings_survive_being_loaded_and_saved_by_pyyaml(tmp_path):
    awkward = ["yes", "No", "on", "OFF", "y", "1:30", "010", "1_000", "2024-01-31", "null", "~", "=", "true"]
    ingest = {"source": "a.csv", "label": "no", "favorable": "yes", "sensitive": ["on"], "drop": awkward}
    settings = parse_settings({"ingest": ingest | {"types": {"off": "date"}, "read": {"missing": ["1900-01-01"]}}})
    (tmp_path / "params.yaml").write_text(yaml.safe_dump(yaml.safe_load(render_settings(settings))))
    assert load_settings(tmp_path / "params.yaml") == settings
