"""Finding a column by its name, however that is capitalised or spaced."""

import unicodedata
from collections.abc import Collection
from typing import Any

from evenodds._support.lookup import unknown


def name_key(name: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(name)).casefold().split())


def column_named(name: str, columns: Collection[Any]) -> Any | None:
    """The column with exactly this name, else the only one that differs in case or spaces, else None."""
    if name in columns:
        return name
    key = name_key(name)
    near = [column for column in columns if name_key(column) == key]
    # NumPy and other tools write the header as a comment: "# age,sex".
    near = near or [column for column in columns if name_key(str(column).removeprefix("#")) == key]
    return near[0] if len(near) == 1 else None


def find_column(name: str, columns: Collection[Any]) -> Any:
    """As `column_named`, with an error that suggests the nearest name."""
    if (found := column_named(name, columns)) is None:
        raise unknown("column", name, columns)
    return found
