"""Which rows are held out from training. Copies of a picture, and rows that share an id, stay together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from evenodds._support.arrays import Ints
from evenodds.core.groups import Cells
from evenodds.errors import InputError


def units_of(ids: "pd.Index[int]", digests: Sequence[str], seed: int) -> Ints:
    """A number for each row, drawn at random, and shared by rows that have the same id or picture."""
    count = len(digests)
    by_id, by_picture = pd.factorize(ids, use_na_sentinel=False)[0], np.unique(digests, return_inverse=True)[1]
    links = sparse.coo_array((np.ones(count), (by_id, count + by_picture)), shape=(2 * count, 2 * count))
    found, units = np.unique(connected_components(links, directed=False)[1][by_id], return_inverse=True)
    return np.random.default_rng(seed).permutation(len(found))[units]


def held_out(cells: Cells, units: Ints, share: float) -> Ints:
    """That share of the units of each group × label cell, rounded up, but never a cell's only unit."""
    codes = pd.Series(cells.codes[np.unique(units, return_index=True)[1]])
    places, sizes = codes.groupby(codes).cumcount(), codes.groupby(codes).transform("size")
    rows = np.flatnonzero((places < np.minimum(share * sizes, sizes - 1)).to_numpy()[units])
    if not cells.take(rows).counts.sum(0).all():
        raise InputError(f"{len(codes):,} different images are too few to hold out some of each label. Add images.")
    return rows
