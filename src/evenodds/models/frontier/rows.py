"""The rows that a frontier is fitted on, and the small regressions that prepare them."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from evenodds._support.arrays import Floats, Ints, Matrix, ratio
from evenodds.auditing.policy import Policy
from evenodds.core.groups import Cells
from evenodds.models.equalize import FLAT_PRIOR, Blocks, per_group
from evenodds.models.newton import solve

_SLOPE_PRIOR = 0.1


@dataclass(frozen=True, eq=False)
class ScoredRows:
    matrix: Matrix  # dense or CSR, with standardised numbers
    cells: Cells
    scores: Floats  # log odds, from a model that did not train on the row
    weights: Floats  # what an error on the row costs
    people: Ints | None = None
    sensitive_columns: Ints = field(default_factory=lambda: np.empty(0, int))  # those that the user made inputs
    curved: Ints | None = None  # columns of numbers whose effect need not be linear

    def take(self, rows: Ints) -> "ScoredRows":
        people = None if self.people is None else self.people[rows]
        matrix, cells = self.matrix[rows], self.cells.take(rows)
        return replace(
            self, matrix=matrix, cells=cells, scores=self.scores[rows], weights=self.weights[rows], people=people
        )


def error_costs(everyone: Cells, sample: Cells, policy: Policy) -> Floats:
    """What an error costs on each row of a sample, so that the sample stands for everyone."""
    costs = ratio(everyone.counts, sample.counts)
    if policy.balanced:
        costs = costs / everyone.counts.sum(0)
    return sample.per_row(costs)


def cutoff_offset(scores: Floats, labels: Ints, weights: Floats) -> float:
    """What to add to log odds so that zero is the cutoff of least weighted error, by Platt's method."""
    slope, intercept = logistic([(scores[:, None], FLAT_PRIOR)], labels, weights / weights.mean())
    return float(intercept / slope) if slope > 0 else 0.0


def label_probabilities(log_odds: Floats, cells: Cells) -> Floats:
    """Each row's probability of the label 1, given its score and its group. Only training uses these."""
    centred = log_odds - log_odds.mean()
    by_group = per_group(cells.groups.codes, len(cells.counts), 1.0, _SLOPE_PRIOR * centred)
    *shifts, slope, intercept = logistic([(by_group, 1.0), (centred[:, None], FLAT_PRIOR)], cells.labels, None)
    return np.asarray(np.clip(expit(by_group @ shifts + slope * centred + intercept), 1e-9, 1 - 1e-9))


def logistic(blocks: Blocks, labels: Ints, weights: Floats | None) -> Floats:
    """The coefficients of the blocks' columns, then the intercept."""
    X, priors = side_by_side(blocks)
    return np.asarray(solve(X, labels, weights, 0.01)[0] * np.append(priors, 1))


def side_by_side(blocks: Blocks) -> tuple[Matrix, Floats]:
    """The blocks as one matrix, each times its prior so that one ridge serves them all; and each column's prior."""
    priors = np.concatenate([np.full(block.shape[1], prior) for block, prior in blocks])
    scaled = [block * prior for block, prior in blocks]
    mostly_filled = len(priors) * scaled[0].shape[0] <= 3 * sum(block.size for block in scaled)
    if mostly_filled:
        return np.hstack([block.toarray() if sparse.issparse(block) else block for block in scaled]), priors
    return sparse.hstack([sparse.csr_array(block) for block in scaled], format="csr"), priors
