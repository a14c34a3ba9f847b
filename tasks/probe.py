"""Fingerprints of what DVC cannot depend on by path: the source, and the installed code behind each stage.

This stage runs on every `dvc repro`, so it imports nothing heavy.
"""

import hashlib
import re
from functools import cache
from importlib import metadata
from pathlib import Path

import evenodds
from evenodds._support.files import write_json
from evenodds.ingest.stamp import source_stamp
from evenodds.models import model_path
from evenodds.workspace import Workspace

_LIBRARY = Path(evenodds.__file__).parent
# Imports, and the `module:name` paths in tables.
_MENTION = re.compile(r"from (evenodds[\w.]*) import (\([^)]*\)|.*)|(evenodds(?:\.\w+)+)")
# These modules only name the others: a change behind them does not reach whoever reads settings.
_LEAVES = {"evenodds", "evenodds.config", "evenodds.workspace"}


def run(workspace: Workspace) -> None:
    settings = workspace.settings
    own_models = [own_module(workspace, candidate.model) for candidate in settings.candidates.values()]
    named = {str(c.options.get("weights") or "") for c in settings.candidates.values() if c.model == "vgg16"}
    pretrained = sorted(workspace.root / Path(name).expanduser() for name in named)
    inputs: dict[str, dict[str, object]] = {
        "ingest": {"source": source_stamp(settings.ingest, workspace.home, workspace.scratch)},
        "validate": {},
        "weight": {"treatments": sorted({candidate.treatment for candidate in settings.candidates.values()})},
        "train": {
            "scikit-learn": metadata.version("scikit-learn"),
            "own models": _digest([path for path in own_models if path]),
            "pretrained weights": _digest([path for path in pretrained if path.is_file()]),
        },
        "evaluate": {},
        "report": {"templates": _digest(sorted((_LIBRARY / "templates").glob("report*")))},
    }
    for stage, stamp in inputs.items():
        write_json(workspace.output("probe") / f"{stage}.json", {"code": code_hash(stage), **stamp})


def code_hash(stage: str) -> str:
    """A hash of the stage's module and of every evenodds module that it reaches."""
    reached, waiting = set(), {f"evenodds.tasks.{stage}"}
    while waiting:
        module = waiting.pop()
        reached.add(module)
        waiting |= _mentioned(module) - reached
    return _digest([path for module in sorted(reached) if (path := _file_of(module))])


def own_module(workspace: Workspace, model: str) -> Path | None:
    """The file or package in the workspace that defines a model given by import path."""
    top = model_path(model).partition(":")[0].partition(".")[0]
    return next((path for path in (workspace.root / f"{top}.py", workspace.root / top) if path.exists()), None)


@cache
def _file_of(module: str) -> Path | None:
    parts = module.split(".")[1:]
    stem = Path(__file__).parent.joinpath(*parts[1:]) if parts[:1] == ["tasks"] else _LIBRARY.joinpath(*parts)
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)


@cache
def _mentioned(module: str) -> frozenset[str]:
    path = _file_of(module)
    if path is None or module in _LEAVES:
        return frozenset()
    names = set()
    for package, members, dotted in _MENTION.findall(path.read_text(encoding="utf-8")):
        names |= {dotted} if dotted else {package, *(f"{package}.{name}" for name in re.findall(r"\w+", members))}
    return frozenset(names)


def _digest(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
