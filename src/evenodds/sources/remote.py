"""Files at a URL or in an object store, through fsspec."""

import glob
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import fsspec

from evenodds.errors import InputError, PassingError
from evenodds.sources.limits import check_bytes
from evenodds.sources.location import Location, is_part

SILENT_SECONDS = 300  # a transfer may take any time, as long as it moves


def remote_files(location: Location) -> tuple[Any, dict[str, dict[str, Any]]]:
    """The fsspec file system, and what it says about each file of the source."""
    with _explained(location):
        web = location.url.lower().startswith(("http://", "https://"))
        # A scheduler lives long, and must not be shown an old listing.
        options = {"skip_instance_cache": True, "use_listings_cache": False, **(_web_options() if web else {})}
        system, path = fsspec.url_to_fs(location.url, **options)
        if not web and glob.has_magic(path):
            found = system.glob(path, detail=True)
        elif (info := system.info(path))["type"] == "directory":
            listed = system.find(path, detail=True)
            found = {name: listed[name] for name in listed if is_part(name.removeprefix(path).lstrip("/"))}
        else:
            found = {path: info}
    names = location.some([name for name in found if found[name]["type"] == "file"])
    return system, {name: found[name] for name in sorted(names)}


def downloads(location: Location, whole: bool) -> Iterator[tuple[str, Path]]:
    """As `Location.parts`."""
    system, files = remote_files(location)
    if whole:
        check_bytes(location.source, sum(info.get("size") or 0 for info in files.values()))
    # A server need not say how much it will send, and may compress that on the way.
    limit = {"limit": lambda size, received: check_bytes(location.source, received)} if whole else {}
    for name in files:
        tail = urlsplit(name).path if "://" in name else name
        with tempfile.TemporaryDirectory(prefix="evenodds-") as folder:
            copy = Path(folder, "part" + "".join(PurePosixPath(tail).suffixes[-2:]))
            with _explained(location):
                system.get_file(name, str(copy), callback=fsspec.Callback(hooks=limit))
            yield location.source if len(files) == 1 else location.scrubbed(tail), _truly_named(copy)


def _web_options() -> dict[str, Any]:
    import aiohttp

    timeout = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=SILENT_SECONDS)
    return {"client_kwargs": {"timeout": timeout, "trust_env": True}}  # which honours HTTPS_PROXY


def _truly_named(copy: Path) -> Path:
    """A .gz file that was sent with Content-Encoding: gzip arrives unpacked."""
    with copy.open("rb") as file:
        unpacked = copy.suffix.lower() == ".gz" and file.read(2) != b"\x1f\x8b"
    return copy.rename(copy.with_suffix("")) if unpacked else copy


@contextmanager
def _explained(location: Location) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"Reading {location.source} needs another package: {location.scrubbed(error)}") from None
    except Exception as error:  # each of fsspec's back ends has its own errors
        # They also report failures as plain OSErrors, even as a missing file, with the real one as the cause.
        cause = error.__cause__ if isinstance(error, OSError) and error.__cause__ else error
        reason = "it does not exist" if isinstance(cause, FileNotFoundError) else location.scrubbed(cause)
        kind = PassingError if _is_passing(cause) else InputError
        raise kind(f"Cannot read {location.source}: {reason}") from None


def _is_passing(error: BaseException) -> bool:
    status = getattr(error, "status", None)
    if isinstance(response := getattr(error, "response", None), dict):  # as from S3
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    if isinstance(status, int):
        return status >= 500 or status in (408, 429)
    kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
    if re.search("FileNotFound|Permission|IsADirectory|Certificate", kinds):
        return False
    return bool(re.search("OSError|Connect|Timeout|Payload|HTTPClient|Incomplete|RetriesExceeded", kinds))
