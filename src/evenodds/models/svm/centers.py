"""The centers of the kernel approximation, placed where the exact model would have its support vectors."""

import numpy as np
from threadpoolctl import threadpool_limits

from evenodds._support.arrays import Bools, Floats, Ints, Matrix
from evenodds.models.svm.bases import WIDEST_FACTORED, nystroem_basis
from evenodds.models.svm.kernels import dense
from evenodds.models.svm.limits import Limits
from evenodds.models.svm.rows import row_codes
from evenodds.models.svm.solver import solve

_SCREENED_ROWS = 30_000
_CLUSTERED_ROWS = 10_000
_PILOT_ROWS_PER_CLASS = 2_000
_PILOT_CENTERS = 100
_NEAR = 1.1  # a signed margin below this makes a likely support vector
_FAR_SHARE = 0.2  # the pilot can be wrong, and a constraint also moves the far rows


def choose_centers(
    X: Matrix, signs: Floats, weights: Floats, gamma: float, count: int, rng: np.random.RandomState
) -> Matrix:
    """Up to `count` cluster means, mostly of the rows that a small pilot model leaves inside or beyond its margin."""
    shuffled = rng.permutation(len(signs))
    rows = shuffled[:_SCREENED_ROWS]
    if len(rows) > 2 * count:
        near = _near(X, signs, weights, gamma, shuffled, rows)
        kept = near | (rng.random(len(rows)) < _FAR_SHARE)
        rows = rows[np.argsort(~kept, kind="stable")[: max(kept.sum(), 2 * count)]]
    return _cluster_means(X[rng.permutation(rows)[: max(_CLUSTERED_ROWS, 2 * count)]], count)


def _near(X: Matrix, signs: Floats, weights: Floats, gamma: float, shuffled: Ints, rows: Ints) -> Bools:
    # Drawn class by class, so that a rare class is in the sample, then weighted back to its share.
    sampled = np.zeros(len(signs), bool)
    costs = weights / weights.sum()
    for members in (shuffled[signs[shuffled] == sign] for sign in (-1, 1)):
        sampled[members[:_PILOT_ROWS_PER_CLASS]] = True
        costs[members] *= costs[members].sum() / costs[members[:_PILOT_ROWS_PER_CLASS]].sum()
    sample = shuffled[sampled[shuffled]]
    part = X[sample]
    basis = nystroem_basis(part, _cluster_means(part, _PILOT_CENTERS), gamma)
    nothing = np.empty((0, basis.space.size))
    pilot = solve(basis.space, signs[sample], costs[sample] * len(sample), Limits(nothing, nothing, np.empty(0)))
    return np.asarray(signs[rows] * basis.margin(pilot.w, pilot.intercept)(X[rows]) < _NEAR)


def _cluster_means(pool: Matrix, count: int) -> Matrix:
    """They cover the rows better than a sample does. The rows come in random order."""
    from sklearn.cluster import KMeans

    pool = pool[np.sort(np.unique(row_codes(pool), return_index=True)[1])]
    if pool.shape[0] <= count or pool.shape[1] > WIDEST_FACTORED:
        return pool[:count]
    pool = dense(pool)
    # Threads would add up in an order that changes from run to run.
    with threadpool_limits(1, user_api="openmp"):
        return KMeans(count, init=pool[:count], max_iter=4).fit(pool).cluster_centers_
