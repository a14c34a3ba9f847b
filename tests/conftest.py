import gc
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from benchmarks.workspaces import keep_to_this_machine

pytest_plugins = ["tests.servers"]

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

_PREFECT_HOME = tempfile.TemporaryDirectory(prefix="evenodds-prefect-")
keep_to_this_machine(Path(_PREFECT_HOME.name))
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
os.environ["EVENODDS_RETRY_SECONDS"] = "0,0"
_STARTUP = Path(__file__).parent / "startup"
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
runpy.run_path(str(_STARTUP / "sitecustomize.py"))  # for this process too
# The workers already fill the cores.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(name, "1")

# It lives as long as the process whose id it is given.
_SERVER = """
import sys, psutil
from evenodds.flows.server import prefect_server
with prefect_server(0) as url:
    print(url, flush=True)
    psutil.Process(int(sys.argv[1])).wait()
"""


def pytest_collection_modifyitems(items):
    """Long tests go first, so that no worker is left to run one alone at the end."""
    places = {"teams": -2, "long": -1, "last": 1}
    items.sort(key=lambda item: next((places[mark.name] for mark in item.iter_markers() if mark.name in places), 0))


def pytest_sessionfinish():
    gc.freeze()  # or pytest has the collector scan every object several times on its way out


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    """`built_once(name, build)` gives a folder that `build(folder)` has filled, in this worker or another."""
    from filelock import FileLock

    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"

    def folder_of(name, build):
        folder, done = shared / name, shared / f"{name}.done"
        with FileLock(shared / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder)
                done.touch()
        return folder

    return folder_of


@pytest.fixture(scope="session")
def add_database(built_once):
    """`add_database(root)` gives a new workspace a copy of an empty MLflow database, which takes seconds to make."""
    from evenodds.tasks.tracking.database import local_uri
    from evenodds.workspace import DATABASE

    def make(folder):
        (folder / DATABASE).parent.mkdir()
        local_uri(folder)

    def add(root):
        (root / DATABASE).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(built_once("database", make) / DATABASE, root / DATABASE)

    return add


@pytest.fixture(scope="session")
def prefect_url(built_once):
    def start(home):
        session = os.getppid() if "PYTEST_XDIST_WORKER" in os.environ else os.getpid()
        environment = os.environ | {"PREFECT_HOME": str(home), "PREFECT_SERVER_UI_ENABLED": "false"}
        with (home / "log").open("w") as log:
            command = [sys.executable, "-c", _SERVER, str(session)]
            server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=environment, text=True)
        url = server.stdout.readline().strip()
        assert url, (home / "log").read_text()
        (home / "url").write_text(url)

    return (built_once("prefect", start) / "url").read_text()


@pytest.fixture
def prefect_api(prefect_url, monkeypatch):
    """Points the commands that a test starts, and its own flows, at one real Prefect server shared by all tests."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    with temporary_settings({PREFECT_API_URL: prefect_url}):
        yield prefect_url


@pytest.fixture(scope="session")
def first_run(prefect_url, built_once):
    """A workspace after `evenodds init` and `evenodds run`, and what the run printed. Tests change only copies."""
    from tests.workspaces import command, new_workspace

    def run(folder):
        # As under a service account, and in a path that DVC would take apart.
        root = new_workspace(folder / "me@bank:1" / "loans")
        printed = command(root, "evenodds run", PREFECT_API_URL=prefect_url, SHELL="/usr/sbin/nologin")
        (folder / "printed").write_text(printed)

    folder = built_once("first run", run)
    return folder / "me@bank:1" / "loans", (folder / "printed").read_text()


@pytest.fixture
def shipped(first_run, prefect_api, tmp_path):
    """A workspace whose champion is version 1."""
    return shutil.copytree(first_run[0], tmp_path / "my loans", symlinks=True)


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("filling a disk needs the right to mount a small one")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)
