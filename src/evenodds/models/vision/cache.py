"""The frozen trunk's output for each image, kept on disk under the image's content. Deleting it loses only time."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import PIL
from numpy.typing import NDArray

from evenodds._support.files import replacing

Features = NDArray[np.float16]

FORMAT = 1  # changes with `images.decode` and `Network.features`
MAX_BYTES = 20 * 2**30


def vision_folder(name: str) -> Path:
    """A folder in the user's cache. What is in it comes from people's pictures, so only the user may read it."""
    from evenodds.datasets.publishers import cache_folder

    root = cache_folder() / "vision"
    root.mkdir(0o700, parents=True, exist_ok=True)
    (root / name).mkdir(exist_ok=True)
    return root / name


def fingerprint(arrays: Iterable[NDArray[np.generic]], *settings: object) -> str:
    hashed = hashlib.sha256(repr(settings).encode())
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()[:32]


class FeatureCache:
    """One file per image. A cache that cannot be read or written acts as an empty one."""

    def __init__(self, trunk: str, width: int, read_only: bool) -> None:
        self.name = fingerprint([], FORMAT, PIL.__version__, trunk)[:16]
        self.width, self.read_only = width, read_only
        self._added = 0  # bytes, since the last trim

    def has(self, digest: str) -> bool:
        with suppress(OSError):
            return self._path(digest).is_file()
        return False

    def get(self, digest: str) -> Features | None:
        with suppress(OSError):
            path = self._path(digest)
            content = path.read_bytes()
            if len(content) == 2 * self.width:
                os.utime(path)
                return np.frombuffer(content, "<f2")
        return None

    def put(self, digest: str, features: Features) -> None:
        if self.read_only:
            return
        with suppress(OSError):
            self._folder = vision_folder("features")  # made again, and private, if it was deleted meanwhile
            with replacing(self._path(digest), private=True) as draft:
                self._added += draft.write_bytes(features.astype("<f2").tobytes())
        if self._added > MAX_BYTES // 10:
            self.trim()

    def trim(self) -> None:
        """If anything was added, remove the files that have gone longest unused, down to `MAX_BYTES`."""
        if not self._added:
            return
        self._added = 0
        with suppress(OSError):  # another process is trimming too
            files = [(entry.stat(), entry.path) for entry in os.scandir(self._folder)]
            excess = sum(status.st_size for status, _ in files) - MAX_BYTES
            for status, path in sorted(files, key=lambda file: file[0].st_mtime_ns):
                if excess <= 0:
                    break
                Path(path).unlink()
                excess -= status.st_size

    @cached_property
    def _folder(self) -> Path:
        return vision_folder("features")

    def _path(self, digest: str) -> Path:
        return self._folder / f"{self.name}-{digest}"
