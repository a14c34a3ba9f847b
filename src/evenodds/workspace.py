"""Where things are in a workspace: a folder with params.yaml and dvc.yaml."""

import filecmp
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from evenodds.config import Settings, load_settings
from evenodds.errors import InputError

DATABASE = "mlruns/mlflow.db"
TEMPLATES = Path(__file__).parent / "templates"
# In the order of dvc.yaml. The module tasks/NAME.py runs each.
STAGES = ("probe", "ingest", "validate", "weight", "train", "evaluate", "report")


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(cls, start: Path | str = ".") -> "Workspace":
        """The workspace that holds `start`."""
        start = Path(start).resolve()
        for folder in (start, *start.parents):
            if (folder / "params.yaml").is_file() and (folder / "dvc.yaml").is_file():
                return cls(folder)
        raise InputError(f"{start} is not a workspace: it needs params.yaml and dvc.yaml. Run `evenodds init`.")

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.root / "params.yaml")

    @property
    def home(self) -> Path:
        """Where the source and MLflow's store are: the root, unless this is a temporary copy made by `dvc exp run`."""
        original = Path(os.environ.get("DVC_ROOT", self.root))
        return original if self.root.is_relative_to(original / ".dvc" / "tmp" / "exps") else self.root

    def output(self, stage: str) -> Path:
        """The folder, versioned by DVC, that a stage writes."""
        return self.root / "data" / stage

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def scratch(self) -> Path:
        """Locks and caches. Deleting it between runs loses nothing."""
        return self.root / ".evenodds"


def link_database(root: Path) -> None:
    """A bare `mlflow ui` opens ./mlflow.db, so that name leads to the database in mlruns/."""
    link = root / "mlflow.db"
    with suppress(OSError):  # it is there already, or this file system has no links
        # Copying a workspace can turn the link into a second database, which would go stale.
        if not link.is_symlink() and link.exists() and filecmp.cmp(link, root / DATABASE, shallow=False):
            link.unlink()
        link.symlink_to(DATABASE)
