"""Where a source is: local files, remote ones or a database. Secrets stay in the environment and out of messages."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, unquote

from evenodds.errors import InputError
from evenodds.sources.limits import check_bytes

COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip")
FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data", ".dat"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
}

_DATABASES = ("postgres", "postgresql", "mysql", "mariadb", "sqlite", "mssql", "oracle", "duckdb", "snowflake")
_VARIABLE = re.compile(r"\$\{?([A-Z_][A-Z\d_]*)\b\}?")  # in capitals, as $limit is part of many web APIs' URLs
# Here the word before @ is an account's or a container's name. Elsewhere, alone, it is a token.
_NAMED_LOGINS = ("sftp", "ssh", "ftp", "smb", "hdfs", "abfs", "abfss", "az")
_PASSWORD = re.compile(r"://[^/:]*:(?!\d*(?:[/?#]|$))(.+)@")
_LONE_LOGIN = re.compile(r"([\w+.-]+)://([^/:]+):?@")
_PARAMETER = re.compile(r"[?&;#][^=?&;#/]*=([^&;#]+)")
_NAMELESS_PARAMETER = re.compile(r"[?&#]([^=?&#]+)(?:=*$|=*(?=[&#]))")


@dataclass(frozen=True)
class Location:
    """`source` is as the user wrote it, and safe to show. A relative path starts at `root`."""

    source: str
    root: Path = Path()

    def __post_init__(self) -> None:
        if not all(_VARIABLE.fullmatch(secret) for secret in _possible_secrets(self.source)):
            raise InputError(
                "The source's URL holds a password, token or parameter value. Any of these may be a secret, and would "
                "be saved and logged. Put each in an environment variable and name that, in capitals and single "
                "quotes: 'postgresql://me:$DB_PASSWORD@host/db', 'https://host/a.csv?$QUERY' or just '$DATA_URL'."
            )

    @property
    def is_url(self) -> bool:
        return bool(re.match(r"[A-Za-z][\w+.-]+://", self.source) or _VARIABLE.fullmatch(self.source))

    @property
    def is_database(self) -> bool:
        return self.is_url and _is_database(self.url.partition("://")[0])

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

    def scrubbed(self, error: BaseException | str) -> str:
        """The first line of another library's message, without what came from the environment."""
        message = str(error) or type(error).__name__
        hidden = {os.environ.get(name, "") for name in _VARIABLE.findall(self.source)} | _possible_secrets(self.url)
        spellings = {form for text in hidden if text for form in (text, quote(text, safe=""), unquote(text))}
        for secret in sorted(spellings, key=len, reverse=True):
            # The 1 of ?page=1 must not spoil a 401.
            pattern = re.escape(secret) if len(secret) > 3 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            message = re.sub(pattern, "***", message)
        return re.sub(r"\w+://\S+", self.source.replace("\\", "/"), message.splitlines()[0])

    def local_files(self) -> list[Path]:
        """The file, or the parts of the folder or glob, in order of their names."""
        path = self.root / Path(self.source).expanduser()
        if path.is_dir():
            parts = [part for part in path.rglob("*") if part.is_file() and is_part(part.relative_to(path).as_posix())]
        elif path.exists():
            return [path]
        elif glob.has_magic(self.source):
            pattern = Path(glob.escape(str(self.root))) / Path(self.source).expanduser()
            found = map(Path, glob.glob(str(pattern), recursive=True))  # noqa: PTH207 (Path.glob takes no absolute pattern)
            parts = [part for part in found if part.is_file() and not part.name.startswith(("_", "~$"))]
        else:
            raise InputError(f"The file {self.source} does not exist (looked for {path.absolute()}).")
        return sorted(self.some(parts))

    def parts(self, whole: bool) -> Iterator[tuple[str, Path]]:
        """Each file's name for messages, and its place on this machine, which is valid until the next is asked for.

        The size is limited if the caller will hold the `whole` source in memory.
        """
        if self.is_url:
            from evenodds.sources.remote import downloads

            yield from downloads(self, whole)
            return
        paths = self.local_files()
        if whole:
            check_bytes(self.source, sum(path.stat().st_size for path in paths))
        for path in paths:
            yield self.source if path == self.root / self.source else os.path.relpath(path, self.root), path

    def some(self, parts: list[Any]) -> list[Any]:
        if not parts:
            raise InputError(f"{self.source} has no data files. Their names end in {', '.join(FORMATS)}.")
        return parts


def _is_database(scheme: str) -> bool:
    return scheme in _DATABASES or "+" in scheme


def _possible_secrets(url: str) -> set[str]:
    """Passwords, tokens and every parameter's value: no list could hold all the names that services give secrets."""
    if "://" not in url:
        return set()
    found = {*_PASSWORD.findall(url), *_PARAMETER.findall(url)}
    for scheme, login in _LONE_LOGIN.findall(url):
        if scheme not in _NAMED_LOGINS and not _is_database(scheme):
            found.add(login)
    if query := re.search("(?i)https?://[^?#]*(.*)", url):  # elsewhere a ? with no = is part of a glob
        found.update(_NAMELESS_PARAMETER.findall(query[1]))
    return found


def format_of(name: str) -> str | None:
    """The format that a file's name shows, behind any compression."""
    path = PurePosixPath(name.lower())
    return FORMATS.get((path.with_suffix("") if path.suffix in COMPRESSIONS else path).suffix)


def is_part(relative: str) -> bool:
    """Whether a file in a folder is data, unlike Spark's _SUCCESS, Excel's lock files and notes."""
    steps = relative.split("/")
    if any(step.startswith((".", "_", "~$")) for step in steps) or steps[-1].lower().startswith("readme"):
        return False
    return format_of(steps[-1]) is not None or bool(re.fullmatch(r"part-[\w-]+(\.gz)?", steps[-1]))
