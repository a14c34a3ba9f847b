"""Probabilities from margins: a logistic curve through the origin, so that one half is the SVM's own boundary."""

import numpy as np
from scipy import optimize, special

from evenodds._support.arrays import Floats
from evenodds.models.svm.solver import Solution
from evenodds.models.svm.spaces import Space

_ROWS_PER_CLASS = 1500
_NEAREST = 500
_CORNER = (0.05, 0.25)  # bounds on the distance from the hinge's corner within which rows resist a move
_FARTHEST = 3.0  # one step overshoots a long move, which other rows would join in resisting
_SLOPES = (1e-3, 1e3)


def fit_slope(space: Space, solution: Solution, signs: Floats, weights: Floats, C: float) -> float:
    """The slope of least log loss, with Platt's softened targets, on estimates of leave-one-out margins.

    A row's own margin flatters the model. One Newton step says what it would be without that row.
    """
    classes = [np.flatnonzero(signs == sign) for sign in (-1, 1)]
    samples = [np.random.default_rng(0).permutation(rows)[:_ROWS_PER_CLASS] for rows in classes]
    rows = np.concatenate(samples)
    totals = np.array([weights[members].sum() for members in classes])
    labels = (signs[rows] > 0).astype(int)
    shares = weights[rows] * (totals / [weights[sample].sum() for sample in samples])[labels]
    softening = 1 / (np.maximum(totals, [len(members) for members in classes]) + 2)
    targets = np.array([softening[0], 1 - softening[1]])[labels]

    distances = np.abs(signs - solution.margins)
    reach = min(np.quantile(distances, min(_NEAREST / len(signs), 1)), _CORNER[1])
    inside = (distances <= reach) | ((solution.duals != 0) & (np.abs(solution.duals) < 1))
    width = 2 * max(reach, _CORNER[0])
    leverages = space.leverages(rows, np.flatnonzero(inside), C * weights[inside] / width)
    influence = C * np.minimum(weights[rows], 1) * leverages
    remaining = np.maximum(1 - inside[rows] * influence / width, 1e-3)
    margins = solution.margins[rows] - np.clip(solution.duals[rows] * influence / remaining, -_FARTHEST, _FARTHEST)

    def loss(log_slope: float) -> float:
        logits = np.exp(log_slope) * margins
        return float(shares @ (np.logaddexp(0, logits) - targets * logits))

    return float(np.exp(optimize.minimize_scalar(loss, bounds=np.log(_SLOPES), method="bounded").x))


def probabilities(margins: Floats, slope: float) -> Floats:
    """Both classes' probabilities. The second is above one half exactly where the margin is positive."""
    second = special.expit(slope * margins)
    second = np.where(margins > 0, np.maximum(second, np.nextafter(0.5, 1)), second)
    return np.column_stack([1 - second, second])
