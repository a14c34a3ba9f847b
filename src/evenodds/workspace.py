"""Where things are in a workspace: a folder with params.yaml and dvc.yaml."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from evenodds.config import Settings, load_settings
from evenodds.errors import InputError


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
