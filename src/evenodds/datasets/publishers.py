"""The files behind the built-in data sets: where they are looked for, and how they are downloaded."""

import os
from dataclasses import dataclass
from pathlib import Path

from evenodds.errors import InputError, PassingError

DATA_DIR = "EVENODDS_DATA_DIR"
_TIMEOUT_SECONDS = 60
_MAX_BYTES = 64 * 2**20  # the largest real file has 5.5 MB

_UCI = "https://archive.ics.uci.edu/static/public"
_PROPUBLICA = "https://raw.githubusercontent.com/propublica/compas-analysis/bafff5da3f2e45eca6c2d5055faad269defd135a"


@dataclass(frozen=True)
class Published:
    """A publisher's file. `members` leads to it through the zip files that it is packed in, outermost first."""

    url: str
    members: tuple[str, ...]
    sha256: str

    @property
    def name(self) -> str:
        return self.members[-1] if self.members else self.url.rpartition("/")[2]


FILES = {
    file.name: file
    for file in (
        Published(
            f"{_UCI}/2/adult.zip",
            ("adult.data",),
            "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
        ),
        Published(
            f"{_UCI}/2/adult.zip",
            ("adult.test",),
            "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05",
        ),
        Published(
            f"{_PROPUBLICA}/compas-scores-two-years.csv",
            (),
            "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d",
        ),
        Published(
            f"{_UCI}/45/heart+disease.zip",
            ("processed.cleveland.data",),
            "a74b7efa387bc9d108d7d0115d831fe9b414b29ae7124f331b622b4efa0427c8",
        ),
        Published(
            f"{_UCI}/222/bank+marketing.zip",
            ("bank.zip", "bank-full.csv"),
            "d1513ec63b385506f7cfce9f2c5caa9fe99e7ba4e8c3fa264b3aaf0f849ed32d",
        ),
        Published(
            f"{_UCI}/144/statlog+german+credit+data.zip",
            ("german.data",),
            "b21f3d81db8071257d5ff1deaeba1fd4303b62712e6fcc9715c7a86202cb5871",
        ),
        Published(
            f"{_UCI}/350/default+of+credit+card+clients.zip",
            ("default of credit card clients.xls",),
            "30c6be3abd8dcfd3e6096c828bad8c2f011238620f5369220bd60cfc82700933",
        ),
        Published(
            f"{_UCI}/320/student+performance.zip",
            ("student.zip", "student-mat.csv"),
            "e47f9ee225e1ee6e69b7564e6dac7123e80b8486677fe111f351964cef5dec80",
        ),
        Published(
            f"{_UCI}/320/student+performance.zip",
            ("student.zip", "student-por.csv"),
            "a7594a11d7771c0efe1a740824e0e833da9c4cad07c39a9766a874575563fb3f",
        ),
        Published(
            f"{_UCI}/373/drug+consumption+quantified.zip",
            ("drug_consumption.data",),
            "90b8cf500b07ad455baf9fe1dc519998c75a1df6d87f6bd7069176f0826ea8c1",
        ),
        Published(
            f"{_UCI}/5/arrhythmia.zip",
            ("arrhythmia.data",),
            "a7f0f4ca289a4c58b5ed85a9adb793189acd38425828ce3dfbb70adb45f30169",
        ),
    )
}


def cache_folder() -> Path:
    """Where downloads are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "evenodds"


def find_file(name: str) -> Path | None:
    """The file, plain or gzipped: in the package, else in EVENODDS_DATA_DIR, else among earlier downloads."""
    named = [Path(folder).expanduser().resolve()] if (folder := os.environ.get(DATA_DIR)) else []
    folders = [Path(__file__).with_name("files"), *named, cache_folder()]
    paths = (folder / f"{name}{suffix}" for folder in folders for suffix in ("", ".gz"))
    return next((path for path in paths if path.is_file()), None)


def download(file: Published) -> Path:
    """Fetch a file into the cache. Nothing is kept unless it has the pinned hash."""
    import zipfile

    import pooch
    import requests

    def fetch_and_unpack(url: str, target: str, _: object) -> None:
        pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS, chunk_size=2**16)(url, target, None)
        for member in file.members:  # the hash is of the file itself, which outlasts a repacked zip
            with zipfile.ZipFile(target) as archive, archive.open(member) as packed:
                content = packed.read(_MAX_BYTES)
            Path(target).write_bytes(content)

    way_out = f"Or put {file.name!r}, plain or gzipped, in a folder and set {DATA_DIR} to that folder."
    try:
        return Path(pooch.retrieve(file.url, file.sha256, file.name, cache_folder(), downloader=fetch_and_unpack))
    except requests.RequestException as error:
        status = None if error.response is None else error.response.status_code
        kind = InputError if status and status < 500 and status != 429 else PassingError
        raise kind(f"Cannot download {file.url}: {error}. Try again later. {way_out}") from error
    except (zipfile.BadZipFile, KeyError) as error:
        raise InputError(f"{file.url} does not hold {file.name!r}: {error}. Tell the publisher. {way_out}") from error
    except ValueError as error:
        raise InputError(
            f"{file.name!r} from {file.url} does not have the SHA-256 {file.sha256}, and was discarded. "
            f"Try again later. {way_out}"
        ) from error
