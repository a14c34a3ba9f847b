"""The soft-margin SVM under linear constraints, by an augmented Lagrangian with Newton steps.

    minimise ½‖w‖² + Σ costs[i] · max(0, 1 − signs[i] · (⟨w, φ(x_i)⟩ + b))   subject to the limits.

Each round smooths the hinge's corner over some `width`, shifted by the last round's dual coefficients so that the
rounds converge to the true hinge. Only the rows inside the corner bend the objective, so a Newton step is a small
linear system, and each constraint adds one variable to it. Every iterate meets the constraints.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

from evenodds._support.arrays import Floats
from evenodds.models.svm.limits import Limits
from evenodds.models.svm.spaces import KernelSpace, Point, Space

_FIRST_WIDTH = 0.125
_WIDTH_PER_ERROR = 3
_NARROWING = 4
_LAST_WIDTH = 1e-6
_MOST_STEPS = 1000
_ROUND_ACCURACY = 0.1  # a round ends when a step gains less than this share of the duality gap


@dataclass(frozen=True, eq=False)
class Solution:
    w: Floats
    intercept: float
    scores: Floats  # ⟨w, φ(x)⟩ of every row, including those of no cost
    duals: Floats  # sign × α, as a share of the row's cost
    objective: float
    steps: int

    @property
    def margins(self) -> Floats:
        return self.scores + self.intercept


def solve(space: Space, signs: Floats, costs: Floats, limits: Limits, start: Solution | None = None) -> Solution:
    """The optimum, to within the space's tolerance of its objective. The limits must be feasible."""
    low, high = np.minimum(signs, 0) * (costs > 0), np.maximum(signs, 0) * (costs > 0)
    w, anchor, width = _first_point(space, signs, costs, low, high, limits, start)
    scores = space.scores(w)
    intercept = _best_intercept(scores, signs, costs)
    duals: Floats = np.zeros(len(signs))
    pull = np.zeros(space.size)

    steps = 0
    while (steps := steps + 1) < _MOST_STEPS:
        unclipped = anchor + (signs - scores - intercept) / width
        inside = np.flatnonzero((unclipped > low) & (unclipped < high))
        previous, duals = duals, costs * np.clip(unclipped, low, high)
        pull += space.pull(duals - previous)
        dw, db, dscores = space.newton(Point(w, scores, duals, pull, inside, costs[inside] / width), limits)

        shift = dscores + db
        length, gain = _line_search(
            space.inner(dw, w, scores), space.inner(dw, dw, dscores), unclipped, shift, width, low, high, costs
        )
        w, scores, intercept = w + length * dw, scores + length * dscores, intercept + length * db

        residuals = signs - scores - intercept
        reached = np.clip(anchor + residuals / width, low, high)
        loss = costs @ np.maximum(signs * residuals, 0)
        gap = loss - costs @ (reached * residuals)
        enough = space.tolerance * (space.inner(w, w, scores) / 2 + loss) + 1e-15 * costs.sum()
        if max(gap, gain) <= enough:
            break
        if gain <= _ROUND_ACCURACY * gap:
            anchor, width = reached, max(width / _NARROWING, _LAST_WIDTH)
    else:
        message = "The SVM did not converge. Standardise the columns, or lower C."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)

    intercept = _best_intercept(scores, signs, costs)
    objective = space.inner(w, w, scores) / 2 + costs @ np.maximum(1 - signs * (scores + intercept), 0)
    return Solution(w, intercept, scores, reached, float(objective), steps)


def _first_point(
    space: Space, signs: Floats, costs: Floats, low: Floats, high: Floats, limits: Limits, start: Solution | None
) -> tuple[Floats, Floats, float]:
    """A w within the limits, its duals, and a width that suits their error."""
    w, anchor = (start.w, start.duals) if start else (np.zeros(space.size), np.zeros(len(signs)))
    if not isinstance(space, KernelSpace):
        return limits.nearest(w), anchor, _FIRST_WIDTH
    # Far from the optimum, thousands of rows are inside the corner, and a Newton step costs their cube.
    from evenodds.models.svm.pairs import descend  # here, so that predicting needs no Numba

    duals, violation = descend(space, signs, costs * low, costs * high, limits, costs * anchor)
    width = float(np.clip(_WIDTH_PER_ERROR * violation, _LAST_WIDTH, _FIRST_WIDTH))
    return limits.nearest(duals), duals / np.where(costs > 0, costs, 1), width


def _line_search(
    slope: float, bend: float, unclipped: Floats, shift: Floats, width: float, low: Floats, high: Floats, costs: Floats
) -> tuple[float, float]:
    """The best step length up to 1, and how fast the objective falls at its start."""
    first, last = np.clip(unclipped, low, high), np.clip(unclipped - shift / width, low, high)
    weighted = costs * shift
    at_start = slope - weighted @ first
    if at_start >= 0 or slope + bend - weighted @ last <= 0:
        return 1.0, abs(float(at_start))
    moving = np.flatnonzero(first != last)
    unclipped, rate, low, high = unclipped[moving], shift[moving] / width, low[moving], high[moving]
    first, weighted = first[moving], weighted[moving]

    def derivative(length: float) -> float:
        return float(at_start + length * bend - weighted @ (np.clip(unclipped - length * rate, low, high) - first))

    length = optimize.brentq(derivative, 0, 1, xtol=1e-300, rtol=1e-3, disp=False) if derivative(1) > 0 else 1
    return float(length), -float(at_start)


def _best_intercept(scores: Floats, signs: Floats, costs: Floats) -> float:
    """The b of least hinge loss, which is a weighted quantile; the middle one where a range is equally good."""
    corners = signs - scores
    order = np.argsort(corners)
    passed = np.cumsum(costs[order])
    ends = np.searchsorted(passed, costs[signs > 0].sum() + np.array([-1e-12, 1e-12]) * passed[-1])
    return float(corners[order[np.minimum(ends, len(order) - 1)]].mean())
