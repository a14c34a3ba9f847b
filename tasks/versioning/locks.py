"""One run at a time in a workspace, whether it is a flow or a bare `dvc repro`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from evenodds._support.files import write_json
from evenodds.errors import BusyError
from evenodds.workspace import Workspace


@contextmanager
def whole_run(workspace: Workspace) -> Iterator[None]:
    """Hold the workspace, or raise `BusyError`. The system frees the locks if the process is killed."""
    with _lock(workspace, "run"):
        with one_stage(workspace):  # a killed flow can leave its stage running
            if _other_dvc_run(workspace):
                raise _busy(workspace)
        yield


@contextmanager
def one_stage(workspace: Workspace) -> Iterator[None]:
    with _lock(workspace, "stage"):
        yield


def claim_for_dvc(workspace: Workspace) -> None:
    """Hold the workspace for as long as the `dvc` process above this stage lives."""
    with whole_run(workspace):
        dvc = next((parent for parent in psutil.Process().parents()[:2] if _is_dvc(parent)), None)
        if dvc is not None:
            write_json(_claim(workspace), [dvc.pid, dvc.create_time(), str(workspace.root)])


@contextmanager
def _lock(workspace: Workspace, name: str) -> Iterator[None]:
    lock = FileLock(workspace.scratch / f"{name}.lock")
    try:
        lock.acquire(timeout=0.2)
    except Timeout:
        raise _busy(workspace) from None
    try:
        yield
    finally:
        lock.release()


def _other_dvc_run(workspace: Workspace) -> bool:
    with suppress(FileNotFoundError, psutil.Error):
        pid, started, root = json.loads(_claim(workspace).read_bytes())
        holder = psutil.Process(pid)
        alive = abs(holder.create_time() - started) < 2 and holder.status() != psutil.STATUS_ZOMBIE
        return alive and root == str(workspace.root) and holder not in psutil.Process().parents()
    return False


def _is_dvc(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return any(Path(word).name == "dvc" for word in process.cmdline()[:3])
    return False


def _claim(workspace: Workspace) -> Path:
    return workspace.scratch / "dvc-run.json"


def _busy(workspace: Workspace) -> BusyError:
    return BusyError(f"Another run is using {workspace.root}. Try again when it has finished.")
