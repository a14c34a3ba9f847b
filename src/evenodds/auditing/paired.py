"""Two models on the same rows: how much better is the first, and how sure can we be?"""

from typing import NamedTuple

import numpy as np

from evenodds._support.arrays import Floats, Ints, ratio
from evenodds.auditing.metrics import METRICS
from evenodds.auditing.outcomes import Outcomes, Rate
from evenodds.auditing.policy import DEFAULT_POLICY, Policy

_Z = 1.645  # each limit is one-sided, at 95%
_RESAMPLES = 2000


class Difference(NamedTuple):
    value: float
    low: float
    high: float


def utility_difference(metric: str, first: Outcomes, second: Outcomes) -> Difference:
    """first − second, with limits from each person's influence on the two values (DeLong's method, for auc)."""
    value = METRICS[metric](first) - METRICS[metric](second)
    influence = _influence(metric, first) - _influence(metric, second)
    if first.people is not None:
        influence = np.bincount(np.unique(first.people, return_inverse=True)[1], influence).astype(float)
    error = float(np.sqrt(influence @ influence))
    return Difference(value, value - _Z * error, value + _Z * error)


def gap_difference(first: Outcomes, second: Outcomes, policy: Policy = DEFAULT_POLICY) -> Difference:
    """first − second in the policy's gap, with limits from a paired bootstrap within each cell.

    Each cell is drawn at its effective number of people. Rates too small to measure are left out.
    """
    cells, rates = first.cells, policy.criterion.rates
    # Rows by [group, label, the first's decision, the second's].
    joint = np.bincount(cells.codes * 4 + first.decisions * 2 + second.decisions, minlength=4 * cells.counts.size)
    shares = joint.reshape(-1, 4) / np.maximum(cells.counts.reshape(-1, 1), 1)
    people = np.ceil(first.people_per_cell.ravel()).astype(int)
    drawn = np.random.default_rng(0).multinomial(people, shares, (_RESAMPLES, len(people)))
    rows_per_person = cells.counts.reshape(-1, 1) / np.maximum(people, 1)[:, None]
    tables = np.concatenate([joint.reshape(1, -1, 4), drawn * rows_per_person]).reshape(-1, *cells.counts.shape, 2, 2)

    def gaps(confusions: Floats) -> Floats:
        spreads = [_spread(confusions[:, first.tallies[rate].trials >= policy.fewest_people], rate) for rate in rates]
        return np.asarray(np.max(spreads, axis=0))

    differences = gaps(tables.sum(-1)) - gaps(tables.sum(-2))
    low, high = np.quantile(differences[1:], [0.05, 0.95])
    return Difference(float(differences[0]), float(low), float(high))


def _spread(confusions: Floats | Ints, rate: Rate) -> Floats:
    """The highest group's rate minus the lowest's, for each table of rows by [group, label, decision]."""
    rates = ratio(*rate.count(confusions))
    return np.asarray(np.fmax(np.fmax.reduce(rates, axis=1, initial=0) - np.fmin.reduce(rates, axis=1, initial=1), 0))


def _influence(metric: str, outcomes: Outcomes) -> Floats:
    """Each row's share in the metric's sampling error."""
    means = METRICS[metric].means
    assert means is not None, f"{metric} is no metric of usefulness"
    influence = np.zeros(len(outcomes.cells))
    for values, rows in means(outcomes):
        if rows.any():
            influence[rows] = (values[rows] - values[rows].mean()) / rows.sum()
    return influence
