"""Runs one stage of dvc.yaml in this process, as `evenodds stage NAME` does for DVC."""

import hashlib
import os
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from evenodds._support.files import write_json
from evenodds._support.processes import follows
from evenodds.errors import BusyError, EvenoddsError, InputError, explained
from evenodds.workspace import DATABASE, Workspace

# Set by the flow, which holds the workspace and reports failures itself, to a hash of params.yaml.
FLOW_VARIABLE = "EVENODDS_FLOW"
_MAKE_DATABASE = """
import gc, os, pathlib, sys
gc.disable()
from evenodds.tasks.tracking.store import local_uri
local_uri(pathlib.Path(sys.argv[1]))
os._exit(0)
"""


def in_flow() -> bool:
    return FLOW_VARIABLE in os.environ


def settings_hash(workspace: Workspace) -> str:
    return hashlib.sha256((workspace.root / "params.yaml").read_bytes()).hexdigest()


def failure_file(workspace: Workspace) -> Path:
    """Where a stage leaves its message for the flow: DVC passes on only an exit code."""
    return workspace.scratch / "failure.json"


def run_stage(workspace: Workspace, name: str) -> int:
    from evenodds.tasks.versioning import locks

    if name == "train" and follows():  # the first of torchrun's processes holds the lock and reports
        import_module("evenodds.tasks.train").run(workspace)
        return 0
    try:
        if in_flow():
            if os.environ[FLOW_VARIABLE] != settings_hash(workspace):
                raise InputError("params.yaml was changed during the run. Run again.")
        elif name == "probe":
            locks.claim_for_dvc(workspace)
        with locks.one_stage(workspace):
            if name == "validate":
                _start_on_database(workspace)
            import_module(f"evenodds.tasks.{name}").run(workspace)
    except Exception as error:
        failure = explained(error)
        if not in_flow():
            record_failure(workspace, name, failure or error)
        elif failure is not None:
            with suppress(OSError):  # on a full disk the exit code has to do
                write_json(failure_file(workspace), str(failure))
            return failure.exit_code
        raise
    return 0


def _start_on_database(workspace: Workspace) -> None:
    """MLflow's migrations take seconds, so on a first run another process does them while the stages go on.

    Whoever needs the database waits for that process's lock, and if it has failed tries again and says why.
    """
    if not os.environ.get("MLFLOW_TRACKING_URI") and not (workspace.home / DATABASE).exists():
        quiet = subprocess.DEVNULL
        subprocess.Popen([sys.executable, "-Pc", _MAKE_DATABASE, workspace.home], stdout=quiet, stderr=quiet)


def record_failure(workspace: Workspace, stage: str, error: Exception) -> None:
    """Replace the last run's reports, which could be taken for this one's, and note the failure in MLflow."""
    if isinstance(error, BusyError):
        return
    # Whatever stopped the run may stop this too, and must stay the error that the user sees.
    with suppress(EvenoddsError, OSError):
        for stale in ("report.html", "gate.json", "logged.json"):
            (workspace.reports / stale).unlink(missing_ok=True)
        record = {"format": 1, "decision": "failed", "passed": False, "stage": stage, "reason": str(error)}
        write_json(workspace.reports / "gate.json", record)
        name = workspace.settings.name

        from evenodds.tasks.tracking.runs import log_failure
        from evenodds.tasks.tracking.store import connect

        with connect(workspace.home, name) as store:
            log_failure(store, workspace, stage, str(error))
