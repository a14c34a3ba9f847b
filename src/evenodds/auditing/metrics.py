"""Every metric, in one table. A rate with no rows behind it is NaN."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from evenodds._support.arrays import Bools, Floats, ratio
from evenodds.auditing.outcomes import FPR, SELECTION_RATE, TPR
from evenodds.auditing.outcomes import Outcomes as Outcomes

# A sum of means. Each pair is one value per row, and the rows over which their mean is taken.
Means: TypeAlias = list[tuple[Floats, Bools]]


@dataclass(frozen=True)
class Metric:
    function: Callable[[Outcomes], Any]
    of: Literal["usefulness", "fairness", "data"]
    higher_is_better: bool
    needs_scores: bool = False
    needs_favorable: bool = False  # it changes when the two labels are swapped
    # For usefulness: the means whose sampling error is the metric's.
    means: Callable[[Outcomes], Means] | None = None

    def __call__(self, outcomes: Outcomes) -> float:
        if self.needs_favorable and not outcomes.cells.target.oriented:
            return np.nan
        if self.needs_scores and outcomes.scores is None:
            return np.nan
        return float(self.function(outcomes))


def _accuracy(outcomes: Outcomes) -> Floats:
    confusion = outcomes.confusion.sum(0)
    return ratio(confusion.trace(), confusion.sum())


def _auc(outcomes: Outcomes) -> float:
    """The chance that a positive row scores above a negative one, with ties counted as half."""
    if not outcomes.cells.counts.sum(0).all():
        return np.nan
    scores, positive = np.asarray(outcomes.scores), _positive(outcomes)
    return float(_share_below(np.sort(scores[positive]), scores[~positive]).mean())


def _auc_means(outcomes: Outcomes) -> Means:
    """DeLong's placement values."""
    scores, positive = np.asarray(outcomes.scores), _positive(outcomes)
    return [(_share_below(scores, scores[~positive]), positive), (_share_below(-scores, -scores[positive]), ~positive)]


def _share_below(values: Floats, others: Floats) -> Floats:
    others = np.sort(others)
    twice_below = np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")
    return twice_below / (2 * max(len(others), 1))


def _positive(outcomes: Outcomes) -> Bools:
    return np.asarray(outcomes.cells.labels == 1)


def _right(outcomes: Outcomes) -> Floats:
    return np.asarray(outcomes.cells.labels == outcomes.decisions, float)


def _tpr_gap(outcomes: Outcomes) -> Any:
    return np.ptp(outcomes.rates[outcomes.compared(TPR), 1])


def _fpr_gap(outcomes: Outcomes) -> Any:
    return np.ptp(outcomes.rates[outcomes.compared(FPR), 0])


def _base_rate_gap(outcomes: Outcomes) -> Any:
    counts = outcomes.cells.counts[outcomes.compared(SELECTION_RATE)]
    return np.ptp(ratio(counts[:, 1], counts.sum(1)))


def _impact_ratio(outcomes: Outcomes) -> Any:
    tally = outcomes.tallies[SELECTION_RATE]
    rates = tally.rates[tally.trials >= outcomes.fewest_people]
    return ratio(rates.min(), rates.max()) if len(rates) >= min(len(tally.trials), 2) else np.nan


METRICS = {
    "accuracy": Metric(_accuracy, "usefulness", True, means=lambda o: [(_right(o), np.ones(len(o.cells), bool))]),
    "balanced_accuracy": Metric(
        lambda o: (o.overall_rates[1] + 1 - o.overall_rates[0]) / 2,
        "usefulness",
        True,
        means=lambda o: [(_right(o) / 2, _positive(o)), (_right(o) / 2, ~_positive(o))],
    ),
    "precision": Metric(
        lambda o: ratio(o.selected[:, 1].sum(), o.selected.sum()),
        "usefulness",
        True,
        needs_favorable=True,
        means=lambda o: [(_right(o), o.decisions == 1)],
    ),
    "recall": Metric(
        lambda o: o.overall_rates[1],
        "usefulness",
        True,
        needs_favorable=True,
        means=lambda o: [(_right(o), _positive(o))],
    ),
    "auc": Metric(_auc, "usefulness", True, needs_scores=True, means=_auc_means),
    "meod": Metric(_tpr_gap, "fairness", False, needs_favorable=True),
    "maod": Metric(lambda o: np.ptp(o.rates[o.compared(TPR, FPR)].mean(1)), "fairness", False),
    "smeod": Metric(
        lambda o: np.ptp(o.mean_scores[o.compared(TPR), 1]), "fairness", False, needs_scores=True, needs_favorable=True
    ),
    "smaod": Metric(
        lambda o: np.ptp(o.mean_scores[o.compared(TPR, FPR)].mean(1)), "fairness", False, needs_scores=True
    ),
    "dfpr": Metric(_fpr_gap, "fairness", False, needs_favorable=True),
    "eo_gap": Metric(lambda o: np.maximum(_tpr_gap(o), _fpr_gap(o)), "fairness", False),
    "max_diff": Metric(_base_rate_gap, "data", False),
    "impact_ratio": Metric(_impact_ratio, "fairness", True, needs_favorable=True),
}


def metrics_of(*kinds: str) -> list[str]:
    """The names of the metrics of usefulness, of fairness or of the data."""
    return [name for name, metric in METRICS.items() if metric.of in kinds]


def measure(outcomes: Outcomes) -> dict[str, float]:
    """Every metric in `METRICS`."""
    return {name: metric(outcomes) for name, metric in METRICS.items()}
