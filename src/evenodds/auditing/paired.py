"""Two models on the same rows: how much better is the first, and how sure can we be?"""

from typing import NamedTuple

import numpy as np

from evenodds._support.arrays import Floats
from evenodds.auditing.metrics import METRICS, Outcomes

_Z = 1.645  # each limit is one-sided, at 95%
_RESAMPLES = 2000


class Difference(NamedTuple):
    value: float
    low: float
    high: float


def utility_difference(metric: str, first: Outcomes, second: Outcomes) -> Difference:
    """first − second, with limits from each row's influence on the two values (DeLong's method, for auc)."""
    value = float(METRICS[metric](first) - METRICS[metric](second))
    error = float(np.sqrt(np.square(_influence(metric, first) - _influence(metric, second)).sum()))
    return Difference(value, value - _Z * error, value + _Z * error)


def gap_difference(first: Outcomes, second: Outcomes) -> Difference:
    """first − second in `eo_gap`, with limits from a paired bootstrap within each cell. Empty cells are left out."""
    counts = first.cells.counts.ravel()
    # The four ways in which two models can decide a row: neither, only the second, only the first, both.
    ways = np.bincount(first.cells.codes * 4 + first.decisions * 2 + second.decisions, minlength=4 * len(counts))
    ways = ways.reshape(-1, 4)
    draws = np.random.default_rng(0).multinomial(
        counts, ways / np.maximum(counts, 1)[:, None], (_RESAMPLES, len(counts))
    )
    tallies = np.concatenate([ways[None], draws])

    def gaps(selected: Floats) -> Floats:
        rates = (selected / np.where(counts, counts, np.nan)).reshape(len(tallies), -1, 2)
        return np.asarray(np.fmax.reduce(np.fmax.reduce(rates, axis=1) - np.fmin.reduce(rates, axis=1), axis=1))

    differences = gaps(tallies[..., 2] + tallies[..., 3]) - gaps(tallies[..., 1] + tallies[..., 3])
    low, high = np.quantile(differences[1:], [0.05, 0.95])
    return Difference(float(differences[0]), float(low), float(high))


def _influence(metric: str, outcomes: Outcomes) -> Floats:
    """Each row's share in the metric's sampling error. Their squares sum to its variance."""
    positive, chosen = outcomes.cells.labels == 1, outcomes.decisions == 1
    right = (positive == chosen).astype(float)
    # Every metric is a sum of means, each over some of the rows.
    if metric == "auc":
        scores = np.asarray(outcomes.scores)
        means = [
            (_share_below(scores, scores[~positive]), positive),
            (_share_below(-scores, -scores[positive]), ~positive),
        ]
    else:
        means = {
            "accuracy": [(right, np.ones_like(positive))],
            "balanced_accuracy": [(right / 2, positive), (right / 2, ~positive)],
            "precision": [(right, chosen)],
            "recall": [(right, positive)],
        }[metric]
    influence = np.zeros(len(positive))
    for values, rows in means:
        if rows.any():
            influence[rows] = (values[rows] - values[rows].mean()) / rows.sum()
    return influence


def _share_below(values: Floats, others: Floats) -> Floats:
    others = np.sort(others)
    return (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / (
        2 * max(len(others), 1)
    )
