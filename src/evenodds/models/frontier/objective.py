"""What an equalizer's coefficients θ minimise. With n rows, z = z₀ + X θ, and σ the standard deviation of z:

d = sigmoid(z / (softness × σ))                                  softened decisions
r = S d                                                          each group's rates
L = c · d                                                        the expected cost of errors
    + PENALTY × Σ over pairs of groups  w × max(|rᵢ − rⱼ| − slack, 0)²
    + |θ|² / 2n                                                  a ridge
    + (σ / σ₀ − 1)² / 2                                          holds the scale, which decisions ignore
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.special import expit

from evenodds._support.arrays import Floats, Ints, Matrix, ratio
from evenodds.auditing.policy import Criterion
from evenodds.models.equalize import per_group
from evenodds.models.frontier.rows import ScoredRows, label_probabilities

PENALTY = 30.0
_STEPS = 10
_PENALTY_CURVATURE = 0.3  # only some pairs are beyond their slack at any time
_HALF_WEIGHTED = 50  # a rate of this many rows counts for half
_MOST_NOISE = 0.02  # in Σ weight / rows, over all rates
_HALF_MODELLED = 1000  # with this many rows of its rarer label, a group's labels count as much as their probabilities


@dataclass(frozen=True, eq=False)
class Objective:
    X: Matrix
    starting: Floats  # z₀
    costs: Floats  # c: what a favourable decision for each row adds to the error rate
    shares: Matrix  # S
    pair_weights: Floats  # w, by [group, group, rate]

    @classmethod
    def of(cls, X: Matrix, starting: Floats, rows: ScoredRows, criterion: Criterion) -> Self:
        cells = rows.cells
        groups, counts = cells.groups.codes, cells.counts
        probable = label_probabilities(starting, cells)
        error_costs = np.nan_to_num(ratio(cells.sums(rows.weights / rows.weights.mean()), counts))[groups]
        costs = (error_costs[:, 0] * (1 - probable) - error_costs[:, 1] * probable) / len(cells)

        # A small cell's rate is mostly luck. Counting all of the group's rows, each by its probability of having that
        # label, is far steadier. As the group grows its own labels take over, so a poor model cannot bias the rate.
        modelled = (_HALF_MODELLED / (_HALF_MODELLED + counts.min(1)))[groups]
        positive = modelled * probable + (1 - modelled) * cells.labels
        membership = np.column_stack([1 - positive, positive]) @ criterion.labels_counted
        shares = [column / np.bincount(groups, column)[groups] for column in membership.T]

        weights = _rate_weights(counts @ criterion.labels_counted)
        pair_weights = weights[:, None] * weights[None, :] / weights.sum(0)
        return cls(X, starting, costs, per_group(groups, len(counts), *shares).T, pair_weights)

    def minimum(self, slack: Floats, softness: float, guess: Floats, stiff: bool = False) -> Floats:
        """θ after a few steps of L-BFGS from `guess`, taken in coordinates where the problem is nearly round.

        The problem is `stiff` if groups have terms of their own: a small group's rates then swing with its term.
        """
        hessian = self._logistic_hessian
        if stiff:
            hessian = hessian + _PENALTY_CURVATURE * self._penalty_hessian(guess, softness)
        root = linalg.cholesky(hessian)
        inverse = linalg.solve_triangular(root, np.eye(len(root)))

        def whitened(position: Floats) -> tuple[float, Floats]:
            value, gradient = self.evaluate(inverse @ position, slack, softness)
            return value, inverse.T @ gradient

        options = {"maxiter": _STEPS, "ftol": 1e-7}
        return np.asarray(inverse @ optimize.minimize(whitened, root @ guess, (), "L-BFGS-B", True, options=options).x)

    def evaluate(self, theta: Floats, slack: Floats, softness: float) -> tuple[float, Floats]:
        """L and its gradient."""
        n, z = len(self.starting), self.starting + self.X @ theta
        centred = z - z.mean()
        sigma = np.sqrt(centred @ centred / n + 1e-12)
        width, stretch = softness * sigma, sigma / self._starting_sigma - 1
        decisions = 0.5 + 0.5 * np.tanh(z / (2 * width))  # the sigmoid, in a form that NumPy computes faster
        rates = (self.shares @ decisions).reshape(len(self.pair_weights), -1)
        differences = rates[:, None] - rates[None, :]
        excess = differences - np.clip(differences, -slack, slack)
        penalty = PENALTY * (self.pair_weights * excess**2).sum() / 2  # the table has each pair twice
        value = self.costs @ decisions + penalty + theta @ theta / (2 * n) + stretch**2 / 2

        # The chain rule, from the rates back to θ. z acts directly, and through σ, where ∂σ/∂z = centred / nσ.
        by_rates = 2 * PENALTY * (self.pair_weights * excess).sum(1)
        by_decisions = self.costs + self.shares.T @ by_rates.ravel()
        by_z = by_decisions * decisions * (1 - decisions) / width
        by_sigma = stretch / self._starting_sigma - by_z @ z / sigma
        by_z += centred * (by_sigma / (n * sigma))
        return float(value), self.X.T @ by_z + theta / n

    @cached_property
    def _starting_sigma(self) -> float:
        return float(np.sqrt(self.starting.var() + 1e-12))

    @cached_property
    def _logistic_hessian(self) -> Floats:
        """Of the logistic loss and the ridge, at the start. It stands in for the Hessian of the expected cost."""
        curvature = expit(self.starting) * expit(-self.starting) + 0.02
        gram = self.X.T @ (sparse.diags_array(curvature) @ self.X)
        return np.asarray((gram + np.diag(1 + 1e-11 * gram.diagonal())) / len(self.starting))

    def _penalty_hessian(self, theta: Floats, softness: float) -> Floats:
        """Gauss–Newton's 2 × PENALTY × Σ over rates Jᵀ (D − w) J, where J = ∂r/∂θ and D holds the row sums of w."""
        z = self.starting + self.X @ theta
        width = softness * z.std() + 1e-12
        decisions = expit(z / width)
        jacobian = (self.shares * (decisions * (1 - decisions) / width)) @ self.X
        jacobian = jacobian.toarray() if sparse.issparse(jacobian) else jacobian
        by_rate = jacobian.reshape(len(self.pair_weights), -1, len(theta)).swapaxes(0, 1)
        terms = [J.T @ (np.diag(w.sum(1)) - w) @ J for J, w in zip(by_rate, self.pair_weights.T, strict=True)]
        return np.asarray(2 * PENALTY * sum(terms))


def _rate_weights(trials: Ints) -> Floats:
    """How much each group's rate counts.

    One answer for everyone has no noise, so the noise of many small groups would press the rule towards it.
    Rates count for less, the smallest groups' most of all, until their noise together is slight.
    """
    half = float(_HALF_WEIGHTED)
    while (1 / (trials[trials > 0] + half)).sum() > _MOST_NOISE:
        half *= 1.1
    return np.asarray(trials / (trials + half))
