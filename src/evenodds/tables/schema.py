"""Column types and spellings, settled at training and applied unchanged at prediction."""

from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenodds._support.arrays import Bools, Floats
from evenodds.errors import InputError
from evenodds.tables.columns import column_named, find_column
from evenodds.tables.values import (
    EXACT,
    LOCAL_DATE,
    Arrow,
    Distinct,
    as_arrow,
    dates_of,
    fold,
    matches,
    numbers_of,
    plain_dates,
    plain_numbers,
    quoted,
    stray_error,
    without_markers,
)

Kind = Literal["number", "category", "date", "text"]

_MOST_SPELLINGS = 1000
_SAMPLE_ROWS = 2000
THREADS = min(pa.cpu_count(), 4)  # each one holds a column's working copies


@dataclass(frozen=True)
class Column:
    """`text` is for values that hardly repeat, such as ids: it keeps no spellings."""

    kind: Kind
    spellings: tuple[str, ...] = ()
    markers: tuple[str, ...] = ()  # the user's own words for a missing value

    def read(self, name: str, values: Any, first_row: int = 0) -> Any:
        values = without_markers(as_arrow(values), self.markers)
        if self.kind == "number":
            return numbers_of(name, values, first_row)
        if self.kind == "date":
            return dates_of(name, values, first_row)
        distinct = Distinct.of(values)
        if self.kind == "text":
            return _texts(distinct)
        known = pa.array(self.spellings, pa.string())
        if (exact := pc.index_in(distinct.texts, known)).null_count == 0:
            used, places = np.unique(exact, return_inverse=True)
            return _categories(Distinct(distinct.spread(places, -1), known.take(used)))
        distinct = distinct.merged()
        spellings = pc.coalesce(known.take(pc.index_in(distinct.keys, fold(known))), distinct.texts)
        return _categories(Distinct(distinct.codes, spellings))


@dataclass(frozen=True)
class Schema:
    """Each column's type. A typed table holds float64, datetime64 (UTC), categorical and str columns."""

    columns: dict[str, Column]

    @classmethod
    def settle(
        cls, table: pd.DataFrame, types: Mapping[str, Kind] | None = None, unused: Collection[str] = ()
    ) -> tuple["Schema", pd.DataFrame]:
        """The types that a raw table's values show, unless given in `types`, and the typed table.

        A stray word among numbers or dates is refused, except in the `unused` columns.
        """
        kinds = {find_column(name, table.columns): kind for name, kind in (types or {}).items()}
        index, raw = table.index, {name: as_arrow(values) for name, values in table.items()}
        del table  # a caller that kept no reference gets each raw column freed as it is typed

        def settle_one(name: Any) -> tuple[Column, Any]:
            settled = _settle(name, raw.pop(name), kinds.get(name), name in unused)
            pa.default_memory_pool().release_unused()
            return settled

        with ThreadPoolExecutor(THREADS) as pool:
            names = list(raw)
            settled = dict(zip(map(str, names), pool.map(settle_one, names), strict=True))
        typed = pd.DataFrame({name: values for name, (_, values) in settled.items()}, index=index, copy=False)
        return cls({name: column for name, (column, _) in settled.items()}), typed

    def with_markers(self, markers: Iterable[str]) -> "Schema":
        """A value that training read as missing, such as -999, must be missing at prediction too."""
        return Schema({name: replace(column, markers=tuple(markers)) for name, column in self.columns.items()})

    def select(self, names: Iterable[str]) -> "Schema":
        found = [find_column(name, self.columns) for name in names]
        return Schema({name: self.columns[name] for name in found})

    def apply(self, table: pd.DataFrame) -> pd.DataFrame:
        """This schema's columns of a raw or typed table, typed as at training. New categories pass through."""
        found = {name: column_named(name, table.columns) for name in self.columns}
        if absent := [name for name, match in found.items() if match is None]:
            raise InputError(
                f"The data lacks the column{'s' * (len(absent) > 1)} {quoted(*absent)}, which training had. "
                f"It has {quoted(*table.columns) or 'no columns'}."
            )
        if repeated := [name for name in table.columns[table.columns.duplicated()] if name in found.values()]:
            raise InputError(f"The data has the column {quoted(repeated[0])} more than once. Keep one.")
        first_row = table.index.start if isinstance(table.index, pd.RangeIndex) else 0
        typed = {name: column.read(name, table[found[name]], first_row) for name, column in self.columns.items()}
        return pd.DataFrame(typed, index=table.index, copy=False)

    def to_json(self) -> dict[str, Any]:
        return {name: asdict(column) for name, column in self.columns.items()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Schema":
        return cls({name: Column(c["kind"], tuple(c["spellings"]), tuple(c["markers"])) for name, c in saved.items()})


def _settle(name: str, array: Arrow, kind: Kind | None, unused: bool) -> tuple[Column, Any]:
    if kind is None and array.null_count == len(array):
        kind = "category"  # which any later value fits
    if kind not in (None, "category"):
        return Column(kind), Column(kind).read(name, array)
    if kind is None:
        if (numbers := plain_numbers(array)) is not None and not _long_ids(numbers):
            return Column("number"), numbers
        if (dates := plain_dates(array)) is not None:
            return Column("date"), dates
    distinct = Distinct.of(array)
    if kind is None:
        way_out = f" If the values are categories, say so: --type {name}=category, or ingest.types in params.yaml."
        hidden = hidden_kind(name, distinct, None if unused else way_out)
        if hidden == "number":
            return Column("number"), distinct.spread(distinct.numbers[0], np.nan)
        if hidden == "date":
            return Column("date"), distinct.spread(distinct.dates[0], "NaT")
        if len(distinct.texts) > max(50, distinct.counts.sum() / 2):
            return Column("text"), _texts(distinct)
    distinct = distinct.merged()
    commonest = np.sort(np.argsort(-distinct.counts, kind="stable")[:_MOST_SPELLINGS])
    return Column("category", tuple(distinct.texts.take(commonest).to_pylist())), _categories(distinct)


def hidden_kind(name: str, distinct: Distinct, way_out: str | None) -> Kind | None:
    """`number` or `date` if a text column holds those, once cleaned.

    If most of it does and the rest does not, that is refused with `way_out`, unless that is None.
    """
    present = distinct.codes[distinct.codes >= 0]
    if not len(present):
        return None
    sample = Distinct.of(distinct.texts.take(present[:: len(present) // _SAMPLE_ROWS + 1]))
    kind: Kind
    if _mostly(sample, ~np.isnan(sample.numbers[0]), sample.numbers[1]):
        kind, (numbers, strays) = "number", distinct.numbers
        # A short scale with a worded step (0, 1, 2, 3+) is meant as categories.
        scale = strays.any() and (~strays).sum() <= 12 and distinct.counts[strays].min() >= max(5, len(present) / 50)
        if scale or _long_ids(numbers):
            return None
    elif _mostly(sample, ~np.isnat(sample.dates[0]) | matches(sample.texts, LOCAL_DATE), sample.dates[1]):
        kind, strays = "date", distinct.dates[1]
    else:
        return None
    if strays.any() and way_out is not None:
        raise stray_error(name, kind, distinct, strays, way_out)
    return None if strays.any() else kind


def _mostly(sample: Distinct, fitting: Bools, strays: Bools) -> bool:
    return bool(sample.counts[fitting].sum() > sample.counts[strays & ~fitting].sum())


def _long_ids(numbers: Floats) -> bool:
    """Whether most values have more digits than a float keeps, as only identifiers do."""
    long = np.count_nonzero((numbers >= EXACT) & (numbers < 1e30))
    return bool(long and long > np.count_nonzero(np.abs(numbers) < EXACT))


def _categories(distinct: Distinct) -> Any:
    categories = pd.CategoricalDtype(pd.Index(pd.array(distinct.texts, dtype="str")))
    return pd.Categorical.from_codes(distinct.codes, dtype=categories, validate=False)


def _texts(distinct: Distinct) -> Any:
    return pd.array(distinct.texts.take(pa.array(distinct.codes, mask=distinct.codes < 0)), dtype="str")
