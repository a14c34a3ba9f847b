"""Where a source is: local files, remote ones or a database. Secrets stay in the environment and out of messages."""

import glob
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from evenodds.errors import InputError, PassingError

MAX_BYTES = 8 * 10**9  # for a source that is read whole
COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip")
FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data", ".dat"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
}

_DATABASES = ("postgres", "postgresql", "mysql", "mariadb", "sqlite", "mssql", "oracle", "duckdb", "snowflake")
_VARIABLE = re.compile(r"\$\{?([A-Z_][A-Z\d_]*)\b\}?")  # in capitals, as $limit is part of many web APIs' URLs
_SECRETS = (
    re.compile(r"://[^/:]*:(?!\d*(?:/|$))(.+)@"),
    re.compile(r"(?i)(?:[?&;]|%3B)[\w-]*(?:password|passwd|pwd|secret|token|sig|signature|key)(?:=|%3D)([^&;]+)"),
)


@dataclass(frozen=True)
class Location:
    """`source` is as the user wrote it, and safe to show. A relative path starts at `root`."""

    source: str
    root: Path = Path()

    def __post_init__(self) -> None:
        secrets = [found[1] for pattern in _SECRETS for found in pattern.finditer(self.source)]
        if "://" in self.source and not all(_VARIABLE.fullmatch(secret) for secret in secrets):
            raise InputError(
                "The source's URL holds a password or token, which would be saved and logged. Put it in an "
                "environment variable and name that, in capitals and single quotes: "
                "'postgresql://me:$DB_PASSWORD@host/db'."
            )

    @property
    def is_url(self) -> bool:
        return bool(re.match(r"[A-Za-z][\w+.-]+://", self.source) or _VARIABLE.fullmatch(self.source))

    @property
    def is_database(self) -> bool:
        scheme = self.url.partition("://")[0] if self.is_url else ""
        return scheme in _DATABASES or "+" in scheme

    @property
    def url(self) -> str:
        """The source with its variables filled in. Never show it."""
        login_end = self.source.rfind("@")

        def filled(variable: re.Match[str]) -> str:
            if variable[1] not in os.environ:
                raise InputError(f"The source {self.source} needs the environment variable {variable[1]}. Set it.")
            value = os.environ[variable[1]]
            escaped = variable.end() <= login_end or self.source[: variable.start()].endswith("=")
            return quote(value, safe="") if escaped else value

        return _VARIABLE.sub(filled, self.source)

    def scrubbed(self, error: BaseException) -> str:
        """The first line of another library's message, without what came from the environment."""
        message = str(error) or type(error).__name__
        hidden = {os.environ.get(name, "") for name in _VARIABLE.findall(self.source)}
        hidden |= {found[1] for pattern in _SECRETS for found in pattern.finditer(self.url)}
        spellings = {form for text in hidden if text for form in (text, quote(text, safe=""), unquote(text))}
        for secret in sorted(spellings, key=len, reverse=True):
            message = message.replace(secret, "***")
        return re.sub(r"\w+://\S+", self.source.replace("\\", "/"), message.splitlines()[0])

    def local_files(self) -> list[Path]:
        """The file, or the parts of the folder or glob, in order of their names."""
        path = self.root / Path(self.source).expanduser()
        if path.is_dir():
            parts = [part for part in path.rglob("*") if part.is_file() and _is_part(part.relative_to(path).as_posix())]
        elif path.exists():
            return [path]
        elif glob.has_magic(self.source):
            pattern = Path(glob.escape(str(self.root))) / Path(self.source).expanduser()
            found = map(Path, glob.glob(str(pattern), recursive=True))  # noqa: PTH207 (Path.glob takes no absolute pattern)
            parts = [part for part in found if part.is_file() and not part.name.startswith(("_", "~$"))]
        else:
            raise InputError(f"The file {self.source} does not exist (looked for {path.absolute()}).")
        return sorted(self._some(parts))

    def remote_files(self) -> tuple[Any, dict[str, dict[str, Any]]]:
        """The fsspec file system, and what it says about each file of the source."""
        import fsspec

        with self._remote_errors():
            web = self.url.startswith(("http://", "https://"))
            # A scheduler lives long, and must not be shown an old listing.
            system, path = fsspec.url_to_fs(self.url, skip_instance_cache=True, use_listings_cache=False)
            if not web and glob.has_magic(path):
                found = system.glob(path, detail=True)
            elif not web and system.isdir(path):
                listed = system.find(path, detail=True)
                found = {name: info for name, info in listed.items() if _is_part(name.removeprefix(path).lstrip("/"))}
            else:
                found = {path: system.info(path)}
        return system, {
            name: found[name] for name in sorted(self._some([n for n in found if found[n]["type"] == "file"]))
        }

    def check_size(self, sizes: Iterable[int | None]) -> None:
        if (size := sum(filter(None, sizes))) > MAX_BYTES:
            raise InputError(
                f"{self.source} is {size / 1e9:,.1f} GB, and the limit is {MAX_BYTES / 1e9:g} GB. Take a sample."
            )

    def parts(self, whole: bool) -> Iterator[tuple[str, Path]]:
        """Each file's name for messages, and its place on this machine, which is valid until the next is asked for.

        The size is limited if the caller will hold the `whole` source in memory.
        """
        if not self.is_url:
            paths = self.local_files()
            self.check_size(path.stat().st_size for path in paths if whole)
            for path in paths:
                yield self.source if path == self.root / self.source else os.path.relpath(path, self.root), path
            return
        system, files = self.remote_files()
        self.check_size(info.get("size") for info in files.values() if whole)
        for name in files:
            tail = urlsplit(name).path if "://" in name else name
            with tempfile.TemporaryDirectory(prefix="evenodds-") as folder:
                copy = Path(folder, "part" + "".join(PurePosixPath(tail).suffixes[-2:]))
                with self._remote_errors():
                    system.get_file(name, str(copy))
                yield self.source if len(files) == 1 else self.scrubbed(Exception(tail)), copy

    def _some(self, parts: list[Any]) -> list[Any]:
        if not parts:
            raise InputError(f"{self.source} has no data files. Their names end in {', '.join(FORMATS)}.")
        return parts

    @contextmanager
    def _remote_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except ImportError as error:
            raise InputError(f"Reading {self.source} needs another package: {self.scrubbed(error)}") from None
        except Exception as error:  # each of fsspec's back ends has its own errors
            # Its HTTP back end reports every failure as a missing file, with the real one as the cause.
            cause = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
            status = getattr(cause, "status", None)
            if isinstance(status, int):
                passing = status >= 500 or status in (408, 429)
            else:
                kind = type(cause).__name__
                passing = isinstance(cause, OSError) or bool(re.search("Connect|Timeout|Payload", kind))
                passing &= not isinstance(cause, FileNotFoundError | PermissionError | IsADirectoryError)
            reason = "it does not exist" if isinstance(cause, FileNotFoundError) else self.scrubbed(cause)
            raise (PassingError if passing else InputError)(f"Cannot read {self.source}: {reason}") from None


def format_of(name: str) -> str | None:
    """The format that a file's name shows, behind any compression."""
    path = PurePosixPath(name.lower())
    return FORMATS.get((path.with_suffix("") if path.suffix in COMPRESSIONS else path).suffix)


def _is_part(relative: str) -> bool:
    """Whether a file in a folder is data, unlike Spark's _SUCCESS, Excel's lock files and notes."""
    steps = relative.split("/")
    if any(step.startswith((".", "_", "~$")) for step in steps) or steps[-1].lower().startswith("readme"):
        return False
    return format_of(steps[-1]) is not None or bool(re.fullmatch(r"part-[\w-]+(\.gz)?", steps[-1]))
