"""The README's commands, with evenodds installed outside the checkout."""

import os
import re
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from tests.samples import applicants
from tests.workspaces import command, gate_json

ROOT = Path(__file__).parent.parent


@pytest.mark.long
def test_the_quickstart_from_a_git_url(tmp_path, prefect_api, monkeypatch):
    uncommitted = command(ROOT, "git ls-files --others --exclude-standard src flows tasks")
    for name in (command(ROOT, "git ls-files") + uncommitted).splitlines():
        if os.path.lexists(ROOT / name):
            (tmp_path / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "repo" / name, follow_symlinks=False)
    for line in ("init -q", "add -A", "-c user.name=test -c user.email=test@example.org commit -qm all"):
        command(tmp_path / "repo", f"git {line}")
    command(tmp_path, "uv build --quiet --out-dir dist repo")
    with zipfile.ZipFile(next((tmp_path / "dist").glob("*.whl"))) as wheel:
        assert wheel.read("evenodds/templates/dvc.yaml") == (ROOT / "dvc.yaml").read_bytes()

    # The new environment borrows this one's dependencies, and not its editable evenodds.
    command(tmp_path, f"uv venv --quiet --python '{sys.executable}' env")
    command(tmp_path, f"uv pip install --quiet --no-deps --python env git+{(tmp_path / 'repo').as_uri()}")
    (next((tmp_path / "env").glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(tmp_path / "repo")
    monkeypatch.setenv("PATH", f"{tmp_path / 'env' / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("PYTHONPATH", raising=False)

    applicants(30_000).to_csv(tmp_path / "loans.csv", index=False)
    applicants(50, seed=1).drop(columns="approved").to_csv(tmp_path / "new.csv", index=False)
    (script,) = re.findall(r"```sh\n(evenodds init .*?)```", (ROOT / "README.md").read_text(), re.S)
    (tmp_path / "quickstart.sh").write_text(script)
    command(tmp_path, "sh -e quickstart.sh")
    assert gate_json(tmp_path / "loans")["champion"] == 1
    assert len(pd.read_csv(tmp_path / "loans" / "decisions.csv")) == 50
    command(tmp_path, "evenodds init demo --dataset german")
