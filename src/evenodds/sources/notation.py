"""Finds each column's notation in a file, and rewrites it into the one that all later code reads."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenodds.errors import InputError
from evenodds.sources.options import ReadOptions
from evenodds.tables.columns import column_named
from evenodds.tables.notation import SIGNS, agreed, dayfirst_evidence, decimal_evidence, in_iso, with_points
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
    classified: set[str] = field(default_factory=set)
    # By column of figures or of dates. None until the column, or for dates the file, shows which.
    decimals: dict[str, str | None] = field(default_factory=dict)
    dayfirst: dict[str, bool | None] = field(default_factory=dict)
    marks: set[str] = field(default_factory=set)  # the decimal marks that the file has shown

    def rewrite(self, table: pa.Table) -> pa.Table:
        columns, texts = {}, {}
        for name in table.column_names:
            column = without_markers(table[name], self.options.missing)
            if is_text(column.type):
                if self.options.first_year:
                    column = with_full_years(column, self.options.first_year)
                if (left := self._for_schema(name, column)) is not None:
                    column = left
                elif column.null_count < len(column):
                    texts[name] = column
            columns[name] = column
        self._classify(texts)
        self._decide_decimals(texts, (table.schema.metadata or {}).get(b"delimiter", b"").decode())
        self._decide_orders(texts)
        for name, column in texts.items():
            if decimal := self.decimals.get(name):
                columns[name] = with_points(column, decimal)
            if (dayfirst := self.dayfirst.get(name)) is not None:
                columns[name] = without_markers(in_iso(column, dayfirst), self.options.missing)
        return pa.table(columns) if columns else table

    def decimal_of(self, name: str) -> str | None:
        """The mark that a column of figures was read with. One of whole numbers follows the rest of the file."""
        if name not in self.decimals:
            return None
        return self.decimals[name] or self.options.decimal or agreed(self.marks)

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

    def _classify(self, texts: dict[str, Arrow]) -> None:
        for name in texts.keys() - self.classified:
            self.classified.add(name)
            sample = _sample(texts[name].drop_null())
            sample = sample.filter(matches(sample, r"^\PL*\d"))
            if matches(sample, LOCAL_DATE).sum() > len(sample) / 2:
                self.dayfirst[name] = self.options.dayfirst
            elif matches(sample, _FIGURE).sum() > len(sample) / 2:
                self.decimals[name] = None

    def _decide_decimals(self, texts: dict[str, Arrow], delimiter: str) -> None:
        samples = {
            name: _sample(column.filter(matches(column, r"[.,]\d")))
            for name, column in texts.items()
            if name in self.decimals and self.decimals[name] is None and _has_marks(column)
        }
        found = {name: decimal_evidence(sample) for name, sample in samples.items() if len(sample)}
        self.marks = self.marks.union(*(evidence.shown for evidence in found.values()))
        for name, evidence in found.items():
            marks = {self.options.decimal} if self.options.decimal else evidence.shown or self.marks
            doubtful = samples[name].filter(evidence.either)[:1].to_pylist()
            if len(marks) == 1:
                self.decimals[name] = min(marks)
            elif doubtful and (marks or _could_be_either(doubtful[0], delimiter)):
                raise InputError(
                    f"{self.name}: {quoted(*doubtful)} in column {name!r} could have a decimal mark or a "
                    "thousands separator. Name the decimal mark (--read decimal=, or --read decimal=.)."
                )
            else:  # among many 1,5 a lone 2.5 is a slip that reads one way only
                self.decimals[name] = "," if evidence.only[","].sum() > evidence.only["."].sum() else "."

    def _decide_orders(self, texts: dict[str, Arrow]) -> None:
        """A column that shows no order follows the file's other dates, or stays as it is."""
        for name in texts.keys() & self.dayfirst.keys():
            if self.dayfirst[name] is None:
                self.dayfirst[name] = agreed(dayfirst_evidence(pc.unique(texts[name])).shown)
        if (order := agreed(self.dayfirst.values())) is not None:
            self.dayfirst = dict.fromkeys(self.dayfirst, order)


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
