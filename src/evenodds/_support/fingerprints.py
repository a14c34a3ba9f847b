"""Hashes of code, which tell whether a stored result came from the code that is installed now."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

# Imports, and the `module:name` paths in tables.
_MENTION = re.compile(r"from (evenodds[\w.]*) import (\([^)]*\)|.*)|(evenodds(?:\.\w+)+)")
# These modules only name the others: a change behind them does not reach whoever reads settings.
_LEAVES = {"evenodds", "evenodds.config", "evenodds.workspace"}


@cache
def code_fingerprint(module: str) -> str:
    """A hash of an evenodds module and of every other that it reaches. None of them is imported."""
    reached, waiting = set(), {module}
    while waiting:
        name = waiting.pop()
        reached.add(name)
        waiting |= _mentioned(name) - reached
    files = [_file_of(name) for name in sorted(reached)]
    return files_fingerprint(file for file in files if file is not None)


def files_fingerprint(paths: Iterable[Path]) -> str:
    """A hash of files. A folder stands for the Python files in it."""
    digest = hashlib.sha256()
    for path in paths:
        files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
        for file in files:
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


@cache
def _mentioned(module: str) -> frozenset[str]:
    path = _file_of(module)
    if path is None or module in _LEAVES:
        return frozenset()
    names = set()
    for package, members, dotted in _MENTION.findall(path.read_text(encoding="utf-8")):
        names.add(dotted or package)
        names.update(f"{package}.{member}" for member in re.findall(r"\w+", members))
    return frozenset(names)


@cache
def _file_of(module: str) -> Path | None:
    """None for a name that is not a module, such as a function's."""
    parts = module.split(".")
    if len(parts) <= 2:  # an editable install keeps two of the packages in other folders
        spec = find_spec(module)
        return Path(spec.origin) if spec and spec.origin else None
    package = _file_of(".".join(parts[:-1]))
    if package is None or package.name != "__init__.py":
        return None
    candidates = (package.parent / parts[-1] / "__init__.py", package.with_name(f"{parts[-1]}.py"))
    return next((path for path in candidates if path.is_file()), None)
