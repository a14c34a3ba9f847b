"""A linear rule on top of a model's scores, trained until every group's error rates agree."""

from typing import Self

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit

from evenodds.arrays import Floats, Matrix
from evenodds.groups import Cells
from evenodds.models.newton import margins, solve


class Equalizer:
    """Log odds that are linear in a matrix's columns and a base model's log odds."""

    coefficients: Floats

    def fit(self, matrix: Matrix, cells: Cells, scores: Floats | None = None, weights: Floats | None = None) -> Self:
        X, counts = _joined(matrix, scores), cells.counts
        weights = np.ones(len(cells)) if weights is None else weights / weights.mean()
        point = solve(X, cells.labels, weights, 1e-3)[0]
        trust = counts / (counts + 50)

        def objective(point: Floats, softness: float) -> tuple[float, Floats]:
            z = margins(X, point)
            spread = z.std() + 1e-9
            soft = expit(z / (softness * spread))
            rates = np.bincount(cells.codes, soft, counts.size).reshape(-1, 2) / np.maximum(counts, 1)
            gaps = rates - (trust * rates).sum(0) / trust.sum(0)
            pull = (60 * trust * gaps / np.maximum(counts, 1)).ravel()[cells.codes] * soft * (1 - soft)
            pull /= softness * spread
            slope = weights * (expit(z) - cells.labels) / len(z) + pull
            slope -= (pull @ z) * (z - z.mean()) / (len(z) * spread**2)
            loss = (weights @ np.logaddexp(0, z * (1 - 2 * cells.labels)) + point[:-1] @ point[:-1] / 2) / len(z)
            return loss + 30 * (trust * gaps**2).sum(), np.append(X.T @ slope + point[:-1] / len(z), slope.sum())

        for softness in (0.3, 0.1):
            point = optimize.minimize(objective, point, (softness,), "L-BFGS-B", True, options={"maxiter": 40}).x
        self.coefficients = point
        return self

    def log_odds(self, matrix: Matrix, scores: Floats | None = None) -> Floats:
        return margins(_joined(matrix, scores), self.coefficients)


def _joined(matrix: Matrix, scores: Floats | None) -> Matrix:
    if scores is None:
        return matrix
    if sparse.issparse(matrix):
        return sparse.hstack([matrix, sparse.csr_array(scores[:, None])], format="csr")
    return np.column_stack([matrix, scores])
