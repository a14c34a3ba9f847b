"""Drives DVC from a flow: the stages of dvc.yaml, one at a time."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from evenodds._support.files import read_json
from evenodds.errors import DISK_FULL, EvenoddsError, InputError, PassingError, explained
from evenodds.tasks.versioning.stages import FLOW_VARIABLE, failure_file, settings_hash
from evenodds.workspace import Workspace


class Pipeline:
    """A workspace's stage graph. Use it while holding the workspace's lock."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.settings_hash = settings_hash(workspace)
        workspace.settings.policy  # noqa: B018  (checked before DVC reads them, and fixed from here on)

    def stages(self) -> list[str]:
        """Their names, each after those that it depends on."""
        from dvc.repo.reproduce import plan_repro

        self._clear_wreckage()
        with open_dvc(self.workspace.root) as repo:
            listed = repo.stage.collect(str(self.workspace.root / "dvc.yaml"))
            return [stage.name for stage in plan_repro(repo.index.graph, listed)]

    def reproduce(self, stage: str) -> bool:
        """Bring one stage up to date, and say whether that took any work."""
        self._clear_wreckage()
        # The stage's command must find this evenodds, whether or not its environment is activated.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        environment = {"PATH": path, FLOW_VARIABLE: self.settings_hash, "DVC_ROOT": str(self.workspace.root)}
        with open_dvc(self.workspace.root) as repo:
            return bool(
                repo.reproduce(f"{self.workspace.root / 'dvc.yaml'}:{stage}", single_item=True, run_env=environment)
            )

    def has_remote(self) -> bool:
        with open_dvc(self.workspace.root) as repo:
            return bool(repo.config["core"].get("remote"))

    def push(self) -> None:
        """Send the outputs to DVC's remote, so that colleagues can rebuild any champion from its data."""
        with open_dvc(self.workspace.root) as repo:
            repo.push([str(self.workspace.root / "dvc.yaml")])

    def _clear_wreckage(self) -> None:
        """DVC rewrites these files in place, so a kill or a full disk can cut them short. Both can be made again."""
        from dvc.dvcfile import Lockfile
        from dvc.utils.serialize import load_yaml

        root = self.workspace.root
        failure_file(self.workspace).unlink(missing_ok=True)
        (root / ".dvc" / "tmp" / "rwlock").unlink(missing_ok=True)
        try:
            if (root / "dvc.lock").exists():
                Lockfile.SCHEMA(load_yaml(str(root / "dvc.lock")))
        except Exception:
            (root / "dvc.lock").unlink()


@contextmanager
def open_dvc(root: Path) -> Iterator[Any]:
    """The DVC repository, quiet, with its errors turned into evenodds' own."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.CRITICAL)
    try:
        with chdir(root), Repo(str(root)) as repo:  # DVC reads paths from the working folder
            yield repo
    except DvcException as error:
        raise _translated(error, Workspace(root)) from None


def _translated(error: BaseException, workspace: Workspace) -> EvenoddsError:
    from dvc.exceptions import FileTransferError
    from dvc.lock import LockError
    from dvc.stage.exceptions import StageCmdFailedError

    causes = [error]
    while causes[-1].__cause__ is not None:
        causes.append(causes[-1].__cause__)
    for cause in causes:
        if isinstance(cause, StageCmdFailedError):
            code = int(str(cause).rpartition(" ")[2])
            file = failure_file(workspace)
            if code == PassingError.exit_code and not file.exists():  # there was no room for the message either
                return PassingError(DISK_FULL)
            message = read_json(file) if file.exists() else f"{error}: its process ended with code {code}."
            if code == InputError.exit_code:
                return InputError(message)
            # A stage that was killed, by the system's memory limit for one, may get through next time.
            return (PassingError if code == PassingError.exit_code or not 0 <= code <= 128 else EvenoddsError)(message)
        if isinstance(cause, LockError | FileTransferError):
            return PassingError(f"DVC: {cause}")
        if isinstance(failure := explained(cause), PassingError):
            return failure
    return InputError("DVC: " + ": ".join(filter(None, map(str, causes))))
