"""Which rows a model may see. Rows that share an id stay together, and every cell is divided in proportion."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from evenodds._support.arrays import Floats, Ints
from evenodds.core.groups import Cells

NEVER = -1

RandomSource = np.random.Generator | np.random.RandomState


@dataclass(frozen=True, eq=False)
class Folds:
    """`of_row` is the fold in which each row is held out, or `NEVER`."""

    of_row: Ints

    @classmethod
    def dealt(cls, cells: Cells, ids: Any, count: int, rng: RandomSource) -> Self:
        """`count` folds, dealt like cards: cell by cell, in random order. `ids` has one per row, or is None."""
        units = _Units.of(cells, ids)
        folds = np.empty(len(units.cells), np.int16)
        folds[units.shuffled_within_cells(rng)] = np.arange(len(folds)) % count
        return cls(folds[units.of_row])

    @classmethod
    def holding(cls, cells: Cells, ids: Any, share: float | Floats, rng: RandomSource) -> Self:
        """One fold, with that share of each cell's ids, rounded. `share` may be a table like `cells.counts`."""
        units = _Units.of(cells, ids)
        sizes = np.bincount(units.cells, minlength=cells.counts.size)
        places_in_cell = np.arange(len(units.cells)) - np.repeat(sizes.cumsum() - sizes, sizes)
        held = np.empty(len(units.cells), bool)
        held[units.shuffled_within_cells(rng)] = places_in_cell < np.repeat((np.ravel(share) * sizes).round(), sizes)
        return cls(np.where(held, np.int16(0), np.int16(NEVER))[units.of_row])

    @property
    def held(self) -> Ints:
        """The rows that some fold holds out."""
        return np.flatnonzero(self.of_row != NEVER)

    def __iter__(self) -> Iterator[tuple[Ints, Ints]]:
        """For each fold, the rows to fit on and the rows held out."""
        for fold in np.unique(self.of_row[self.held]):
            yield np.flatnonzero(self.of_row != fold), np.flatnonzero(self.of_row == fold)


@dataclass(frozen=True, eq=False)
class _Units:
    """The sets of rows that share an id. Each counts in its first row's cell."""

    of_row: Ints
    cells: Ints

    @classmethod
    def of(cls, cells: Cells, ids: Any) -> Self:
        if ids is None:
            return cls(np.arange(len(cells)), cells.codes)
        of_row, distinct = pd.factorize(ids, use_na_sentinel=False)
        unit_cells = np.empty(len(distinct), np.int16)
        unit_cells[of_row[::-1]] = cells.codes[::-1]  # backwards, so that the first row is written last
        return cls(of_row, unit_cells)

    def shuffled_within_cells(self, rng: RandomSource) -> Ints:
        """The units in order of their cells, and at random within each."""
        shuffled = rng.permutation(len(self.cells))
        return np.asarray(shuffled[np.argsort(self.cells[shuffled], kind="stable")])
