"""Finds each column's notation in a file, and rewrites it into the one that all later code reads."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenodds.errors import InputError
from evenodds.sources.options import ReadOptions
from evenodds.tables.columns import column_named
from evenodds.tables.notation import SIGNS, dayfirst_evidence, decimal_evidence, in_iso, with_points
from evenodds.tables.schema import Schema
from evenodds.tables.values import LOCAL_DATE, Arrow, is_text, matches, quoted, with_full_years, without_markers

_SAMPLE_ROWS = 5000
_FIGURE = rf"^{SIGNS}[.,]?\d[\d.,'\s\p{{Zs}}]*([eE][+-]?\d+)?{SIGNS}$"


@dataclass
class Notation:
    """Decides each text column's notation from the first rows in which it has values, and keeps to that.

    A column whose notation `schema` has settled is left for that to read, unless the options say otherwise.
    """

    name: str
    options: ReadOptions
    schema: Schema | None = None
    decided: set[str] = field(default_factory=set)
    whole: set[str] = field(default_factory=set)  # columns of figures that have not shown a point or a comma yet
    commas: set[str] = field(default_factory=set)
    points: set[str] = field(default_factory=set)
    dayfirst: dict[str, bool | None] = field(default_factory=dict)
    marks: set[str] = field(default_factory=set)  # the decimal marks that the file has shown

    def rewrite(self, table: pa.Table) -> pa.Table:
        columns = {name: without_markers(table[name], self.options.missing) for name in table.column_names}
        texts = {name: column for name, column in columns.items() if is_text(column.type)}
        if self.options.first_year:
            texts = {name: with_full_years(column, self.options.first_year) for name, column in texts.items()}
            columns |= texts
        for name in list(texts):
            if (left := self._for_schema(name, texts[name])) is not None:
                columns[name] = left
                del texts[name]
        self.decided -= {name for name in self.whole & texts.keys() if _has_marks(texts[name])}
        if new := {n: c for n, c in texts.items() if n not in self.decided and c.null_count < len(c)}:
            self._decide(new, (table.schema.metadata or {}).get(b"delimiter", b"").decode())
        for name in self.commas & texts.keys():
            columns[name] = with_points(texts[name], ",")
        self._order_dates({name: texts[name] for name in self.dayfirst if name in texts})
        for name, dayfirst in self.dayfirst.items():
            if name in texts and dayfirst is not None:
                columns[name] = without_markers(in_iso(texts[name], dayfirst), self.options.missing)
        return pa.table(columns) if columns else table

    def decimal_of(self, name: str) -> str | None:
        """The mark that a column of figures was read with. One of whole numbers follows the rest of the file."""
        if name in self.commas:
            return ","
        if name in self.points:
            return "."
        marks = {self.options.decimal} if self.options.decimal else self.marks
        return next(iter(marks)) if name in self.whole and len(marks) == 1 else None

    def _for_schema(self, name: str, column: Arrow) -> Arrow | None:
        known = self.schema.columns if self.schema else {}
        if (trained := known.get(column_named(name, known) or name)) is None:
            return None
        if trained.first_year:
            column = with_full_years(column, trained.first_year)
        if trained.decimal is not None:
            return column if self.options.decimal in (None, trained.decimal) else _with_marks_swapped(column)
        if trained.dayfirst is None:
            return None
        return column if self.options.dayfirst is None else in_iso(column, self.options.dayfirst)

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
                evidence = decimal_evidence(sample)
                shown[name] = +Counter({mark: int(only.sum()) for mark, only in evidence.only.items()})
                if len(either := sample.filter(evidence.either)):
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
            else:
                self.points.add(name)

    def _order_dates(self, columns: dict[str, Arrow]) -> None:
        """A part above 12 is the day. A column with none follows the file's other dates, or stays as it is."""
        for name, column in columns.items():
            if self.dayfirst[name] is None:
                shown = [order for order, only in dayfirst_evidence(pc.unique(column)).only.items() if only.any()]
                self.dayfirst[name] = shown[0] if len(shown) == 1 else None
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


def _with_marks_swapped(column: Arrow) -> Arrow:
    swapped = column
    for old, new in ((".", "\0"), (",", "."), ("\0", ",")):
        swapped = pc.replace_substring(swapped, old, new)
    return pc.if_else(matches(column, _FIGURE), swapped, column)
