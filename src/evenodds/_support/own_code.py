"""A user's own model code, of which each version has a copy, while Python has one module for each name."""

import importlib
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from modulefinder import ModuleFinder
from pathlib import Path
from types import ModuleType

_IMPORTS = threading.RLock()  # all threads share sys.modules


def with_imports(module: Path) -> list[Path]:
    """A module or package, and those in the same folder that it imports, directly or not."""
    folder = module.parent
    finder = ModuleFinder([str(folder)], excludes=["evenodds"])
    for file in sorted(module.rglob("*.py")) if module.is_dir() else [module]:
        finder.import_hook(".".join(file.relative_to(folder).with_suffix("").parts).removesuffix(".__init__"))
    tops = {name.partition(".")[0] for name in finder.modules}
    found = {path for top in tops for path in (folder / f"{top}.py", folder / top) if path.exists()}
    return sorted({module, *found})


class OwnCode:
    """One version's modules. They are the ones that `import` gives inside `active`, and nowhere else."""

    def __init__(self, paths: list[Path]) -> None:
        self._names = {path.stem for path in paths}
        self._modules: dict[str, ModuleType] = {}
        # The copy lasts as long as this object, since code may import more of itself when it first predicts.
        self._folder = tempfile.TemporaryDirectory(prefix="evenodds-")
        for path in paths:
            copy = shutil.copytree if path.is_dir() else shutil.copyfile
            copy(path, Path(self._folder.name, path.name))

    @contextmanager
    def active(self) -> Iterator[None]:
        with _IMPORTS:
            others = self._take_modules()
            sys.modules.update(self._modules)
            sys.path.insert(0, self._folder.name)
            importlib.invalidate_caches()
            try:
                yield
            finally:
                sys.path.remove(self._folder.name)
                self._modules = self._take_modules()
                sys.modules.update(others)

    def _take_modules(self) -> dict[str, ModuleType]:
        names = [name for name in list(sys.modules) if name.partition(".")[0] in self._names]
        return {name: sys.modules.pop(name) for name in names}
