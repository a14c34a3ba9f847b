"""A near-optimal start for a kernel problem, by sequential minimal optimisation: two dual coefficients at a time."""

from contextlib import suppress

import numba
import numpy as np
from scipy import linalg

from evenodds._support.arrays import Floats, Ints
from evenodds.models.svm.inequalities import Inequalities, find_multipliers
from evenodds.models.svm.spaces import Space

_KKT_TOLERANCE = 1e-4
_LEAST_SLACK = 0.01
_ROUND_ACCURACY = 0.2
_MOST_ROUNDS = 100
_MOVES_PER_ROW = 20
_CACHED_CELLS = 4_000_000


def improve_duals(
    space: Space, signs: Floats, low: Floats, high: Floats, constraints: Inequalities, duals: Floats
) -> tuple[Floats, float]:
    """Better duals between `low` and `high`, with the same sum, and their largest violation of the KKT conditions."""
    dual_product, diagonal = space.dual_product(duals), space.matrix.diagonal()
    for _ in range(_MOST_ROUNDS):
        multipliers = find_multipliers(constraints.gram, constraints.violation(duals))
        gradient = signs - dual_product - multipliers @ constraints.matrix  # of the dual objective
        can_rise = np.where(duals < high, gradient, -np.inf)
        can_fall = np.where(duals > low, gradient, np.inf)
        kkt_violation = float(can_rise.max() - can_fall.min())
        if kkt_violation <= _KKT_TOLERANCE:
            break
        # Shrinking: rows that are held at a bound by a clear distance sit this round out.
        slack = max(kkt_violation, _LEAST_SLACK)
        rows = np.flatnonzero((can_rise > can_fall.min() - slack) | (can_fall < can_rise.max() + slack))

        # The multiplier of a binding constraint follows the duals, which projects its direction out of the kernel.
        binding = np.flatnonzero(multipliers)
        binding_matrix = constraints.matrix[np.ix_(binding, rows)]
        multiplier_slopes = linalg.pinvh(constraints.gram[np.ix_(binding, binding)], rtol=1e-10) @ binding_matrix
        moved = duals.copy()
        moved[rows] = _move_pairs(
            space.matrix,
            rows,
            binding_matrix,
            multiplier_slopes,
            diagonal[rows] - (binding_matrix * multiplier_slopes).sum(0),
            duals[rows],
            gradient[rows],
            low[rows],
            high[rows],
            _ROUND_ACCURACY * kkt_violation,
        )
        overshoot = (multiplier_slopes @ (moved - duals)[rows] / multipliers[binding]).max(initial=0)
        if overshoot > 1:  # stop where a multiplier reaches zero
            moved = duals + (moved - duals) / overshoot
        dual_product += space.dual_product(moved - duals)
        duals = moved
    return duals, kkt_violation


@numba.njit(nogil=True, error_model="numpy")
def _move_pairs(
    kernel: Floats,
    rows: Ints,
    left: Floats,
    right: Floats,
    diagonal: Floats,
    duals: Floats,
    gradient: Floats,
    low: Floats,
    high: Floats,
    tolerance: float,
) -> Floats:
    """Raise the dual i of the highest gradient, and lower the j that gains most with it (Fan, Chen and Lin, 2005).

    The kernel is `kernel[rows][:, rows] − left.T @ right`. Changes `duals` and `gradient`, and gives the duals.
    """
    size = len(rows)
    cache = np.empty((min(size, _CACHED_CELLS // size), size))
    cached_rows = np.full(len(cache), -1)

    def kernel_row(i: int) -> Floats:
        slot = i % len(cache)
        line: Floats = cache[slot]
        if cached_rows[slot] != i:
            cached_rows[slot] = i
            for k in range(size):
                line[k] = kernel[rows[i], rows[k]]
            for constraint in range(len(left)):
                for k in range(size):
                    line[k] -= left[constraint, i] * right[constraint, k]
        return line

    for _ in range(_MOVES_PER_ROW * size):
        i, highest, lowest = 0, -np.inf, np.inf
        for k in range(size):
            if gradient[k] > highest and duals[k] < high[k]:
                i, highest = k, gradient[k]
            if gradient[k] < lowest and duals[k] > low[k]:
                lowest = gradient[k]
        if highest - lowest <= tolerance:
            break
        # A pair's best step is slope / curvature, and gains in proportion to slope² / curvature.
        line = kernel_row(i)
        j, gain, step = 0, 0.0, 0.0
        for k in range(size):
            slope = max(highest - gradient[k], 0.0) if duals[k] > low[k] else 0.0
            curvature = max(diagonal[i] + diagonal[k] - 2 * line[k], 1e-12)
            if slope * slope > gain * curvature:
                j, gain, step = k, slope * slope / curvature, slope / curvature
        room_above, room_below = high[i] - duals[i], duals[j] - low[j]
        step = min(step, room_above, room_below)
        duals[i] = high[i] if step == room_above else duals[i] + step
        duals[j] = low[j] if step == room_below else duals[j] - step
        for k in range(size):
            gradient[k] -= step * line[k]
        line = kernel_row(j)
        for k in range(size):
            gradient[k] += step * line[k]
    return duals


# With no folder to write to, as in a read-only container, each process compiles for itself.
with suppress(RuntimeError):
    _move_pairs.enable_caching()
