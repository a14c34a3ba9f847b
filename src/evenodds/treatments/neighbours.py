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
    if X.shape[0] <= EXACT_ROWS:
        return _among_all_pairs(X, wanted)
    variances = (X * X).mean(0) - X.mean(0) ** 2
    widest = X[:, [np.argmax(variances)]]
    values = widest.toarray() if sparse.issparse(widest) else widest
    nearest = np.zeros((X.shape[0], 2), int)
    for half in np.array_split(np.argsort(values.ravel(), kind="stable"), 2):
        nearest[half] = half[two_nearest(X[half], wanted[half])]
    return nearest


def _among_all_pairs(X: Matrix, wanted: Bools) -> Ints:
    # |a − b|² = |a|² − 2 (a, 1) · (b, −|b|² / 2), so the b nearest to a is the one with the highest product.
    points = _rounded_with_norms(X)
    candidates = points.T.copy()
    points[:, -1] = 1
    nearest = np.zeros((len(points), 2), int)
    queries, size = np.flatnonzero(wanted), max(1, _DISTANCES_AT_ONCE // len(points))
    for start in range(0, len(queries), size):
        rows = queries[start : start + size]
        products, each = points[rows] @ candidates, np.arange(len(rows))
        products[each, rows] = -np.inf  # a row is not its own neighbour
        nearest[rows, 0] = products.argmax(1)
        products[each, nearest[rows, 0]] = -np.inf
        nearest[rows, 1] = products.argmax(1)
    return nearest


def _rounded_with_norms(X: Matrix) -> Floats:
    """Centred rows as whole numbers of steps, followed by minus half their squared length.

    Their products are exact in any order of summing, so that every processor breaks ties the same way.
    """
    unshared_squares = 0
    if sparse.issparse(X):
        # A column that only one row uses adds to that row's length, and to no product.
        users = np.bincount(X.indices, minlength=X.shape[1])
        unshared_squares = (X * X) @ (users == 1)
        X = X[:, np.flatnonzero(users > 1)].toarray()
    centred = X - X.mean(0)
    longest = np.sqrt(np.max(_squared_lengths(centred) + unshared_squares, initial=0.01))
    single = longest * _MIN_STEPS <= _SINGLE_LENGTH
    steps_per_unit = (_SINGLE_LENGTH if single else _DOUBLE_LENGTH) // longest
    centred *= steps_per_unit
    rounded = np.rint(centred, out=centred)
    squares = _squared_lengths(rounded) + unshared_squares * steps_per_unit**2
    return np.hstack([rounded, -np.rint(squares / 2)[:, None]], dtype=np.float32 if single else np.float64)


def _squared_lengths(rows: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))
