import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from evenodds._support.telemetry import switch_off_telemetry

pytest_plugins = ["tests.servers"]

switch_off_telemetry()
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

# A developer's own servers and profiles are never the ones under test.
for name in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL", "PREFECT_API_KEY", "PREFECT_PROFILE"):
    os.environ.pop(name, None)
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

_SERVER = """
import sys
from evenodds.flows.server import prefect_server
with prefect_server(0) as url:
    print(url, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="session")
def prefect_url(tmp_path_factory):
    home = {"PREFECT_HOME": str(tmp_path_factory.mktemp("prefect")), "PREFECT_SERVER_UI_ENABLED": "false"}
    command = [sys.executable, "-c", _SERVER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | home) as server:
        yield server.stdout.readline().decode().strip()


@pytest.fixture
def prefect_api(prefect_url, tmp_path, monkeypatch):
    """Points the commands that a test starts at one real Prefect server, shared by all tests."""
    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect-home"))
    return prefect_url


@pytest.fixture(scope="session")
def first_run(prefect_url, tmp_path_factory):
    """A workspace after `evenodds init` and `evenodds run`, and what the run printed. Tests change only copies."""
    from tests.workspaces import command, new_workspace

    root = new_workspace(tmp_path_factory.mktemp("first") / "loans")
    return root, command(root, "evenodds run", PREFECT_API_URL=prefect_url, PREFECT_HOME=str(root.parent / "home"))


@pytest.fixture
def shipped(first_run, prefect_api, tmp_path):
    """A workspace whose champion is version 1."""
    return shutil.copytree(first_run[0], tmp_path / "my loans", symlinks=True)
