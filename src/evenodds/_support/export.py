"""CSV for people: text stays text when a spreadsheet opens it."""

import re
from pathlib import Path
from typing import IO, Any

import pandas as pd

# A spreadsheet runs a cell that starts like this, unless the cell is a plain number.
_FORMULA = re.compile(r"(?!-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z)(\s*[=+\-@]|[\t\r])")


def write_csv(table: pd.DataFrame, target: Path | IO[Any], *, header: bool = True) -> None:
    """Write a table without its index. Text that would run as a formula gets a leading apostrophe."""
    safe = table.copy(deep=False)
    for position, (_, column) in enumerate(table.items()):
        if column.dtype.kind not in "biufmM":
            distinct = column.dropna().astype(str).unique()
            if risky := {text: _as_text(text) for text in distinct if _FORMULA.match(text)}:
                safe.isetitem(position, column.astype(str).map(lambda text, risky=risky: risky.get(text, text)).array)
    names = [_as_text(str(name)) for name in table.columns]
    safe.to_csv(target, header=names if header else False, index=False, lineterminator="\n")


def _as_text(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text
