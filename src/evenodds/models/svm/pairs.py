"""A near-optimal start for a kernel problem, by moving dual coefficients two at a time (SMO)."""

from contextlib import suppress

import numba
import numpy as np
from scipy import linalg

from evenodds._support.arrays import Floats, Ints
from evenodds.models.svm.limits import Limits, multipliers
from evenodds.models.svm.spaces import Space

_VIOLATION = 1e-4
_LEAST_SLACK = 0.01
_ROUND_ACCURACY = 0.2
_MOST_ROUNDS = 100
_MOVES_PER_ROW = 20
_CACHED_CELLS = 4_000_000


def descend(
    space: Space, signs: Floats, low: Floats, high: Floats, limits: Limits, duals: Floats
) -> tuple[Floats, float]:
    """Better duals between `low` and `high`, with the same sum, and the largest error in a margin that is left."""
    pull, diagonal = space.pull(duals), space.matrix.diagonal()
    for _ in range(_MOST_ROUNDS):
        forces = multipliers(limits.gram, limits.shortfall(duals))
        residuals = signs - pull - forces @ limits.readouts
        rising, falling = np.where(duals < high, residuals, -np.inf), np.where(duals > low, residuals, np.inf)
        violation = float(rising.max() - falling.min())
        if violation <= _VIOLATION:
            break
        # Rows that are held at a bound by a clear distance sit this round out.
        slack = max(violation, _LEAST_SLACK)
        rows = np.flatnonzero((rising > falling.min() - slack) | (falling < rising.max() + slack))

        # The multiplier of a binding constraint follows the duals, which takes its direction out of the kernel.
        binding = np.flatnonzero(forces)
        readouts = limits.readouts[np.ix_(binding, rows)]
        following = linalg.pinvh(limits.gram[np.ix_(binding, binding)], rtol=1e-10) @ readouts
        moved = duals.copy()
        moved[rows] = _move_pairs(
            space.matrix,
            rows,
            readouts,
            following,
            diagonal[rows] - (readouts * following).sum(0),
            np.array([duals, residuals, low, high]).take(rows, axis=1),
            _ROUND_ACCURACY * violation,
        )
        overshoot = (following @ (moved - duals)[rows] / forces[binding]).max(initial=0)
        if overshoot > 1:  # stop where a multiplier reaches zero
            moved = duals + (moved - duals) / overshoot
        pull += space.pull(moved - duals)
        duals = moved
    return duals, violation


@numba.njit(nogil=True, error_model="numpy")
def _move_pairs(
    kernel: Floats, rows: Ints, left: Floats, right: Floats, diagonal: Floats, state: Floats, enough: float
) -> Floats:
    """Raise the dual of the highest residual, and lower the one that gains most with it (Fan, Chen and Lin, 2005).

    The kernel is `kernel[rows][:, rows] − left.T @ right`. Gives the new duals.
    """
    duals: Floats = state[0]
    residuals, low, high = state[1], state[2], state[3]
    size = len(rows)
    cache = np.empty((min(size, _CACHED_CELLS // size), size))
    owners = np.full(len(cache), -1)

    def products(i: int) -> Floats:
        slot = i % len(cache)
        line: Floats = cache[slot]
        if owners[slot] != i:
            owners[slot] = i
            for k in range(size):
                line[k] = kernel[rows[i], rows[k]]
            for limit in range(len(left)):
                for k in range(size):
                    line[k] -= left[limit, i] * right[limit, k]
        return line

    for _ in range(_MOVES_PER_ROW * size):
        i, highest, lowest = 0, -np.inf, np.inf
        for k in range(size):
            if residuals[k] > highest and duals[k] < high[k]:
                i, highest = k, residuals[k]
            if residuals[k] < lowest and duals[k] > low[k]:
                lowest = residuals[k]
        if highest - lowest <= enough:
            break
        line = products(i)
        j, gain, step = 0, 0.0, 0.0
        for k in range(size):
            slope = (highest - residuals[k]) * (duals[k] > low[k])
            bend = max(diagonal[i] + diagonal[k] - 2 * line[k], 1e-12)
            if slope * abs(slope) > gain * bend:
                j, gain, step = k, slope * slope / bend, slope / bend
        above, below = high[i] - duals[i], duals[j] - low[j]
        step = min(step, above, below)
        duals[i] = high[i] if step == above else duals[i] + step
        duals[j] = low[j] if step == below else duals[j] - step
        for k in range(size):
            residuals[k] -= step * line[k]
        line = products(j)
        for k in range(size):
            residuals[k] += step * line[k]
    return duals


# With no folder to write to, as in a read-only container, each process compiles for itself.
with suppress(RuntimeError):
    _move_pairs.enable_caching()
