"""Training rows with their copies merged: fewer to solve for, and a weight of 2 is the same as two rows."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from evenodds._support.arrays import Floats, Ints, Matrix
from evenodds.core.groups import Cells

_MOST_MERGED = 20_000


@dataclass(frozen=True, eq=False)
class MergedRows:
    """`X` and `signs` describe the merged rows. The rest describe the given ones, which `places` maps onto them."""

    X: Matrix
    signs: Floats
    places: Ints
    cells: Cells
    weights: Floats

    @classmethod
    def of(cls, X: Matrix, cells: Cells, weights: Floats) -> Self:
        """Rows of no weight are dropped."""
        if not weights.all():
            kept = np.flatnonzero(weights)
            X, cells, weights = X[kept], cells.take(kept), weights[kept]
        signs = 2.0 * cells.labels - 1
        if len(signs) > _MOST_MERGED:
            return cls(X, signs, np.arange(len(signs)), cells, weights)
        labelled = np.column_stack([row_codes(X), cells.labels])
        _, first, places = np.unique(labelled, axis=0, return_index=True, return_inverse=True)
        return cls(X[first], signs[first], places, cells, weights)

    def merged(self, values: Floats) -> Floats:
        """The sum of the given rows' values for each merged row."""
        return np.asarray(np.bincount(self.places, values, len(self.signs)), float)


def row_codes(X: Matrix) -> Ints:
    """A number for each row that equal rows share, and that does not depend on the order of the rows."""
    if sparse.issparse(X):
        keys = [X.indices[a:b].tobytes() + X.data[a:b].tobytes() for a, b in pairwise(X.indptr)]
    else:
        keys = [row.tobytes() for row in X]
    return np.unique(np.array(keys, dtype=object), return_inverse=True)[1]
