"""The last layer, fitted on rows that the network did not train on, so that memorising cannot undo a treatment."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize
from scipy.special import expit, log_softmax, softmax

from evenodds._support.arrays import Bools, Floats, Ints, ratio
from evenodds.core.groups import Cells
from evenodds.models.equalize import Equalizer

MOST_GROUPS = 32  # the largest get an output each
_FOLDS = 5
_SLOPE = 2.0  # the log odds expected for each standard deviation of the label's output
# How far, in log odds, the held-out rows are expected to move: the score's slope, a group's shift, the intercept.
_SLOPE_SPREAD, _GROUP_SPREAD, _INTERCEPT_SPREAD = 5.0, 0.4, 5.0


@dataclass(frozen=True, eq=False)
class Lesson:
    """What the network learns from weighted rows, and what is kept for the last layer.

    Weighting a group's positives t times its negatives moves its best log odds by log t: its tilt. A network that
    fits every row ignores that. So it learns the label with no tilt, and the groups as further outputs.
    """

    targets: Floats  # the label, then membership of each group that has an output
    weights: Floats
    tilts: Floats  # of every group
    groups: Ints  # those with an output

    @classmethod
    def of(cls, cells: Cells, weights: Floats, equalize: bool, as_weighted: bool = False) -> Self:
        """With `as_weighted`, the network gets the weights as they are."""
        counts = cells.counts
        sums = np.bincount(cells.codes, weights, counts.size).reshape(-1, 2)
        means = ratio(sums, counts)
        tilts = np.zeros(len(counts)) if as_weighted else np.nan_to_num(np.log(means[:, 1] / means[:, 0]))
        if not as_weighted:
            weights = weights * (ratio(sums.sum(1), counts.sum(1))[:, None] / means).ravel()[cells.codes]
        needed = len(counts) > 1 and (equalize or np.ptp(tilts) > 1e-9)
        groups = np.sort(np.argsort(-counts.sum(1), kind="stable")[: MOST_GROUPS * needed])
        targets = np.column_stack([cells.labels, cells.groups.codes[:, None] == groups]).astype(np.float32)
        return cls(targets, weights, tilts, groups)


@dataclass(frozen=True, eq=False)
class Decision:
    """Log odds from the network's outputs: linear in the label's output and in the chance of each group."""

    coefficients: Floats
    intercept: float = 0.0
    sharpness: float = 0.0  # the groups' chances are the softmax of their outputs times this
    equalizer: Equalizer | None = None

    @classmethod
    def fit(cls, outputs: Floats, cells: Cells, weights: Floats, lesson: Lesson, equalize: bool) -> Self:
        """Weighted logistic regression on held-out outputs. A small group's shift stays near its tilt."""
        sharpness = _sharpness(outputs[:, 1:], cells.groups.codes[:, None] == lesson.groups)
        columns, count = _with_chances(outputs, sharpness), len(lesson.groups)
        centre, scale = columns.mean(0), np.append(columns[:, 0].std() + 1e-9, np.ones(count))
        X = np.column_stack([(columns - centre) / scale, np.ones(len(columns))])
        expected = np.concatenate([[_SLOPE], lesson.tilts[lesson.groups], [0.0]])
        spreads = np.array([_SLOPE_SPREAD, *[_GROUP_SPREAD] * count, _INTERCEPT_SPREAD])

        def objective(steps: Floats) -> tuple[float, Floats]:
            z = X @ (expected + spreads * steps)
            loss = weights @ np.logaddexp(0, z * (1 - 2 * cells.labels)) + steps @ steps / 2
            return loss, spreads * (X.T @ (weights * (expit(z) - cells.labels))) + steps

        bounds = [(-_SLOPE / _SLOPE_SPREAD, None), *[(None, None)] * (count + 1)]  # never upside down
        steps = optimize.minimize(objective, np.zeros(len(expected)), jac=True, bounds=bounds, tol=1e-12).x
        point = expected + spreads * steps
        coefficients = point[:-1] / scale
        equalizer = Equalizer().fit(columns[:, 1:], cells, X @ point, weights) if equalize and count else None
        return cls(coefficients, float(point[-1] - coefficients @ centre), sharpness, equalizer)

    def log_odds(self, outputs: Floats) -> Floats:
        columns = _with_chances(outputs, self.sharpness)
        scores: Floats = (columns * self.coefficients).sum(1) + self.intercept
        return scores if self.equalizer is None else self.equalizer.log_odds(columns[:, 1:], scores)


def _with_chances(outputs: Floats, sharpness: float) -> Floats:
    if outputs.shape[1] == 1:
        return outputs
    return np.column_stack([outputs[:, 0], softmax(sharpness * outputs[:, 1:].astype(float), axis=1)])


def _sharpness(outputs: Floats, members: Bools) -> float:
    """The one under which the true groups are likeliest. It is near zero where images do not show the group."""
    if not members.any():
        return 0.0
    found = optimize.minimize_scalar(lambda at: -log_softmax(at * outputs, axis=1)[members].sum(), bounds=(0, 30))
    return float(found.x)


def cross_fitted(outputs: Floats, cells: Cells, weights: Floats, lesson: Lesson, equalize: bool, units: Ints) -> Floats:
    """Each held-out row's log odds from a last layer that did not see it either."""
    folds, scores = np.unique(units, return_inverse=True)[1] % _FOLDS, np.empty(len(outputs))
    for fold in np.unique(folds):
        seen = folds != fold
        seen |= not cells.take(seen).counts.sum(0).all()  # a handful of rows, with one label left
        decision = Decision.fit(outputs[seen], cells.take(seen), weights[seen], lesson, equalize)
        scores[folds == fold] = decision.log_odds(outputs[folds == fold])
    return scores
