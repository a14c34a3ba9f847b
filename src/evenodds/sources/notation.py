"""Rewrites a file's local notation (1.234,5 and 31/12/2024) into the one that all later code reads.

These belong to the file and not to the model's schema: a model trained on one export must read another.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenodds.errors import InputError
from evenodds.sources.options import ReadOptions
from evenodds.tables.values import LOCAL_DATE, Arrow, is_text, mask, matches, quoted, without_markers

_SAMPLE_ROWS = 5000
_SIGNS = r"[\s\p{Zs}\p{Sc}%()+−-]*"
_FIGURE = rf"^{_SIGNS}[.,]?\d[\d.,'\s\p{{Zs}}]*([eE][+-]?\d+)?{_SIGNS}$"
_EITHER = rf"^{_SIGNS}[1-9]\d{{0,2}}[.,]\d{{3}}{_SIGNS}$"
_WRITTEN_WITH = {
    mark: rf"^{_SIGNS}(\d*|[1-9]\d{{0,2}}([{other}'\s\p{{Zs}}]\d{{3}})+)([{mark}]\d+)?([eE][+-]?\d+)?{_SIGNS}$"
    for mark, other in (".,", ",.")
}


@dataclass
class Notation:
    """Decides each text column's notation from the first rows in which it has values, and keeps to that."""

    name: str
    options: ReadOptions
    decided: set[str] = field(default_factory=set)
    whole: set[str] = field(default_factory=set)  # columns of figures that have not shown a point or a comma yet
    commas: set[str] = field(default_factory=set)
    dayfirst: dict[str, bool | None] = field(default_factory=dict)
    marks: set[str] = field(default_factory=set)  # the decimal marks that the file has shown

    def rewrite(self, table: pa.Table) -> pa.Table:
        columns = {name: without_markers(table[name], self.options.missing) for name in table.column_names}
        texts = {name: column for name, column in columns.items() if is_text(column.type)}
        self.decided -= {name for name in self.whole & texts.keys() if _has_marks(texts[name])}
        if new := {n: c for n, c in texts.items() if n not in self.decided and c.null_count < len(c)}:
            self._decide(new, (table.schema.metadata or {}).get(b"delimiter", b"").decode())
        for name in self.commas & texts.keys():
            columns[name] = _with_points(texts[name])
        self._order_dates({name: texts[name] for name in self.dayfirst if name in texts})
        for name, dayfirst in self.dayfirst.items():
            if name in texts and dayfirst is not None:
                columns[name] = _in_iso(texts[name], dayfirst)
        return pa.table(columns) if columns else table

    def _decide(self, columns: dict[str, Arrow], delimiter: str) -> None:
        self.decided |= columns.keys()
        self.whole -= columns.keys()
        shown: dict[str, Counter[str]] = {}
        doubtful: dict[str, str] = {}
        for name, column in columns.items():
            sample = _sample(column.drop_null())
            if not len(sample := sample.filter(matches(sample, r"^\PL*\d"))):
                continue
            if matches(sample, LOCAL_DATE).mean() > 0.5:
                self.dayfirst[name] = self.options.dayfirst
            elif matches(sample, _FIGURE).mean() > 0.5:
                if not len(sample := _sample(column.filter(matches(column, r"[.,]\d")))):
                    self.whole.add(name)
                    continue
                point, comma = (matches(sample, _WRITTEN_WITH[mark]) for mark in ".,")
                shown[name] = +Counter({".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())})
                if len(either := sample.filter(matches(sample, _EITHER))):
                    doubtful[name] = either[0].as_py()
        self.marks = self.marks.union(*shown.values())
        for name, own in shown.items():
            marks = {self.options.decimal} if self.options.decimal else set(own) or self.marks
            # Among many 1,5 a lone 2.5 is a slip that reads one way only.
            if marks == {","} or (len(marks) > 1 and name not in doubtful and own[","] > own["."]):
                self.commas.add(name)
            elif len(marks) != 1 and name in doubtful and (marks or _could_be_either(doubtful[name], delimiter)):
                raise InputError(
                    f"{self.name}: {quoted(doubtful[name])} in column {name!r} could have a decimal mark or a "
                    "thousands separator. Name the decimal mark (--read decimal=, or --read decimal=.)."
                )

    def _order_dates(self, columns: dict[str, Arrow]) -> None:
        """A part above 12 is the day. A column with none follows the file's other dates, or stays as it is."""
        for name, column in columns.items():
            if self.dayfirst[name] is None:
                parts = pc.extract_regex(pc.utf8_trim_whitespace(pc.unique(column)), LOCAL_DATE).drop_null()
                first, second = (mask(pc.greater(parts.field(i).cast(pa.int8()), 12)).any() for i in (0, 1))
                self.dayfirst[name] = None if first == second else bool(first)
        if len(orders := set(self.dayfirst.values()) - {None}) == 1:
            self.dayfirst = dict.fromkeys(self.dayfirst, orders.pop())


def _could_be_either(figure: str, delimiter: str) -> bool:
    """Commas separate fields where the decimal mark is a point, and semicolons wherever it may not be."""
    return delimiter == ";" or ("," in figure and delimiter != ",")


def _sample(texts: Arrow) -> Arrow:
    return pc.utf8_trim_whitespace(texts.take(np.arange(0, len(texts), len(texts) // _SAMPLE_ROWS + 1)))


def _has_marks(column: Arrow) -> bool:
    characters = b"".join(chunk.buffers()[2] or b"" for chunk in column.chunks)  # far quicker than cell by cell
    return b"." in characters or b"," in characters


def _with_points(column: Arrow) -> Arrow:
    swapped = pc.replace_substring(pc.replace_substring(column, ".", ""), ",", ".")
    return pc.if_else(matches(column, _WRITTEN_WITH[","]), swapped, column)


def _in_iso(column: Arrow, dayfirst: bool) -> Any:
    column = pc.replace_substring_regex(
        pc.utf8_trim_whitespace(column), LOCAL_DATE, r"\3-\2-\1\4" if dayfirst else r"\3-\1-\2\4"
    )
    for short, full in ((r"^([0-4]\d-\d\d?-)", r"20\1"), (r"^([5-9]\d-\d\d?-)", r"19\1")):
        column = pc.replace_substring_regex(column, short, full)
    return column
