"""The answers that a user can give about an ambiguous file: `--read KEY=VALUE`, or `ingest.read` in params.yaml."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from evenodds._support.lookup import unknown
from evenodds.errors import InputError

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """None means that the file must show the answer."""

    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    skip: int | None = None
    header: bool | None = None
    units: bool | None = None
    names: tuple[str, ...] = ()
    sheet: str | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    first_year: int | None = None
    missing: tuple[str, ...] = ()
    empty_rows: bool = False  # whether a row of empty cells is a row

    @classmethod
    def of(cls, given: Mapping[str, Any] | None) -> "ReadOptions":
        known = [field.name for field in fields(cls)]
        checked = {}
        for key, value in (given or {}).items():
            if key not in known:
                raise unknown("read option", key, known)
            try:
                checked[key] = _checked(key, value)
            except (LookupError, ValueError):
                raise InputError(f"The read option {key} cannot be {value!r}. It is {_MEANINGS[key]}.") from None
        return cls(**checked)


_MEANINGS = {
    "format": "csv, parquet, excel or json",
    "encoding": "the name of a text encoding, such as cp1252",
    "delimiter": "one ASCII character, tab or space",
    "skip": "the number of lines above the header",
    "header": "true or false",
    "units": "true or false",
    "empty_rows": "true or false",
    "decimal": "a point or a comma",
    "dayfirst": "true or false",
    "first_year": "the earliest year that two digits can mean, such as 1930",
}


def _checked(key: str, value: Any) -> Any:
    text = str(value)
    if key in ("names", "missing"):
        return tuple(str(item).strip() for item in (value if isinstance(value, list | tuple) else text.split(",")))
    if key in ("header", "units", "dayfirst", "empty_rows"):
        return _FLAGS[text.lower()]
    if key == "encoding":
        return codecs.lookup(text).name
    text = _DELIMITERS.get(text, text) if key == "delimiter" else text
    valid = {
        "format": text in ("csv", "parquet", "excel", "json"),
        "delimiter": len(text) == 1 and text.isascii() and text not in '"\r\n',
        "decimal": text in (".", ","),
        "skip": text.isdecimal(),
        "first_year": text.isdecimal() and 1800 <= int(text) <= 2100,
    }
    if not valid.get(key, True):
        raise ValueError(text)
    return int(text) if key in ("skip", "first_year") else text
