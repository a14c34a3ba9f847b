"""Each row's two nearest neighbours, in memory that is linear in the rows."""

import numpy as np
from scipy import sparse

from evenodds._support.arrays import Bools, Floats, Ints, Matrix

EXACT_ROWS = 20_000
_DISTANCES_AT_ONCE = 2**19
_MIN_STEPS = 100  # rows are rounded to this fraction of a standard deviation, or a finer one
# The longest row, in steps, whose products each precision holds exactly. Single precision takes half the time.
_SINGLE_LENGTH, _DOUBLE_LENGTH = 3200, 2**25


def two_nearest(X: Matrix, wanted: Bools) -> Ints:
    """The positions of each wanted row's nearest and next nearest other row, by Euclidean distance.

    More than EXACT_ROWS rows are halved along their most varied column until the parts are that small,
    and neighbours come from a row's own part. Time then grows with the rows, and not with their square.
    """
    count = X.shape[0]
    nearest = np.zeros((count, 2), int)
    if count > EXACT_ROWS:
        widest = np.argmax((X * X).mean(0) - X.mean(0) ** 2)
        order = np.argsort(X @ (np.arange(X.shape[1]) == widest), kind="stable")
        for half in np.array_split(order, 2):
            nearest[half] = half[two_nearest(X[half], wanted[half])]
        return nearest
    # |a − b|² = |a|² − 2 (a, 1) · (b, −|b|² / 2), and the first term is the same for every b.
    points = _lifted(X)
    candidates, queries = points.T.copy(), np.flatnonzero(wanted)
    points[:, -1] = 1
    size = max(1, _DISTANCES_AT_ONCE // count)
    for start in range(0, len(queries), size):
        rows = queries[start : start + size]
        closeness, within, last = points[rows] @ candidates, np.arange(len(rows)), rows
        for place in range(2):
            closeness[within, last] = -np.inf
            nearest[rows, place] = last = closeness.argmax(1)
    return nearest


def _lifted(X: Matrix) -> Floats:
    """Centred rows as whole numbers, followed by minus half their squared length.

    Their products are exact in any order of summing, so that every processor breaks ties the same way.
    """
    lone = 0
    if sparse.issparse(X):
        # A column that only one row uses adds to that row's distances, and to no product.
        users = np.bincount(X.indices, minlength=X.shape[1])
        lone = (X * X) @ (users == 1)
        X = X[:, np.flatnonzero(users > 1)].toarray()
    centred = X - X.mean(0)
    longest = np.sqrt(np.max(np.einsum("ij,ij->i", centred, centred) + lone, initial=0.01))
    kind, length = (np.float32, _SINGLE_LENGTH) if longest * _MIN_STEPS <= _SINGLE_LENGTH else (float, _DOUBLE_LENGTH)
    steps = length // longest
    np.rint(np.multiply(centred, steps, out=centred), out=centred)
    squares = np.einsum("ij,ij->i", centred, centred) + lone * steps**2
    return np.hstack([centred, -np.rint(squares / 2)[:, None]], dtype=kind)
