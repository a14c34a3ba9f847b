"""Local notations (1.234,5 and 31/12/2024), and how to rewrite them into the one that all later code reads."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from evenodds._support.arrays import Bools
from evenodds.errors import InputError
from evenodds.tables.values import LOCAL_DATE, Arrow, mask, matches, quoted, with_full_years

SIGNS = r"[\s\p{Zs}\p{Sc}%()+−-]*"
_WRITTEN_WITH = {
    mark: rf"^{SIGNS}(\d*|[1-9]\d{{0,2}}([{other}'\s\p{{Zs}}]\d{{3}})+)([{mark}]\d+)?([eE][+-]?\d+)?{SIGNS}$"
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Evidence:
    """What texts show of a choice between two notations: which of them fit only one, and which fit either."""

    only: dict[Any, Bools]
    either: Bools  # and would have another value in each

    @property
    def shown(self) -> set[Any]:
        return {notation for notation, texts in self.only.items() if texts.any()}


def agreed(notations: Iterable[Any]) -> Any:
    """The one notation among those that are not None. None if they differ, or there are none."""
    found = set(notations) - {None}
    return found.pop() if len(found) == 1 else None


def decimal_evidence(texts: Arrow) -> Evidence:
    point, comma = (matches(texts, _WRITTEN_WITH[mark]) for mark in ".,")
    return Evidence({".": point & ~comma, ",": comma & ~point}, point & comma & matches(texts, "[.,]"))


def dayfirst_evidence(texts: Arrow) -> Evidence:
    """A part above 12 is the day."""
    parts = pc.extract_regex(pc.utf8_trim_whitespace(texts), LOCAL_DATE)
    first, second = (pc.struct_field(parts, name).cast(pa.int8()) for name in ("first", "second"))
    first_is_day, second_is_day = mask(pc.greater(first, 12)), mask(pc.greater(second, 12))
    either = ~first_is_day & ~second_is_day & mask(pc.not_equal(first, second))
    return Evidence({True: first_is_day, False: second_is_day}, either)


def with_points(column: Arrow, decimal: str) -> Arrow:
    if decimal == ".":
        return column
    swapped = pc.replace_substring(pc.replace_substring(column, ".", ""), ",", ".")
    return pc.if_else(matches(column, _WRITTEN_WITH[","]), swapped, column)


def in_iso(column: Arrow, dayfirst: bool) -> Arrow:
    """A date whose century is in doubt stays as it is."""
    column = with_full_years(pc.utf8_trim_whitespace(column))
    full_date = LOCAL_DATE.replace(r"\d{4}|\d\d", r"\d{4}")
    return pc.replace_substring_regex(column, full_date, r"\3-\2-\1\4" if dayfirst else r"\3-\1-\2\4")


def as_at_training(columns: Mapping[str, Arrow], option: str, settled: Any) -> dict[str, Arrow]:
    """Text columns rewritten from the notation that training settled: `option` is `decimal` or `dayfirst`.

    A text has one value whatever stands beside it. So rows that are plainly in the other notation are read only if
    none of them could be read in both. Where training showed no date order, the rows must show one, as a file's must.
    """
    if settled == "." and not any(mask(pc.match_substring(column, ",")).any() for column in columns.values()):
        return dict(columns)
    evidence_of, rewrite = _NOTATIONS[option]
    texts = pc.unique(pa.concat_arrays([pc.unique(column).cast(pa.string()) for column in columns.values()]))
    evidence = evidence_of(texts)
    if settled is None:
        shown = agreed(evidence.shown)
        return {name: column if shown is None else rewrite(column, shown) for name, column in columns.items()}
    (other,) = set(evidence.only) - {settled}
    if evidence.only[other].sum() <= evidence.only[settled].sum():
        return {name: rewrite(column, settled) for name, column in columns.items()}
    if evidence.either.any():
        plain, doubtful = (texts.filter(chosen)[0].as_py() for chosen in (evidence.only[other], evidence.either))
        name = next(name for name, column in columns.items() if pc.index(column, doubtful).as_py() >= 0)
        raise InputError(
            f"The model reads {option}={str(settled).lower()}, but {quoted(plain)} is written the other way, so "
            f"{quoted(doubtful)} in column {name!r} has two readings. Write the values as training had them, or say "
            f"how this file has them (--read {option}={str(other).lower()})."
        )
    return {name: rewrite(column, other) for name, column in columns.items()}


_NOTATIONS: dict[str, tuple[Callable[[Arrow], Evidence], Callable[[Arrow, Any], Arrow]]] = {
    "decimal": (decimal_evidence, with_points),
    "dayfirst": (dayfirst_evidence, in_iso),
}
