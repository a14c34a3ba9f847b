"""Every metric, computed from one pass over the rows. A rate with no rows behind it is NaN."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenodds._support.arrays import Bools, Floats, Ints, ratio
from evenodds.core.groups import Cells


@dataclass(frozen=True, eq=False)
class Outcomes:
    """A model's decisions (1 is favourable) and optional scores, on rows whose cells are known."""

    cells: Cells
    decisions: Ints | Bools
    scores: Floats | None = None

    @cached_property
    def selected(self) -> Ints:
        """Favourable decisions per cell, shaped like `cells.counts`: false, then true positives."""
        tally = np.bincount(self.cells.codes * 2 + self.decisions, minlength=2 * self.cells.counts.size)
        return tally[1::2].reshape(-1, 2)

    @cached_property
    def rates(self) -> Floats:
        """Each group's false positive rate (column 0) and true positive rate (column 1)."""
        return ratio(self.selected, self.cells.counts)

    @cached_property
    def overall_rates(self) -> Floats:
        """The false and true positive rates of all rows together."""
        return ratio(self.selected.sum(0), self.cells.counts.sum(0))

    @cached_property
    def smoothed_rates(self) -> Floats:
        """The mean score in each cell."""
        counts = self.cells.counts
        if self.scores is None:
            return np.full(counts.shape, np.nan)
        return ratio(np.bincount(self.cells.codes, self.scores, counts.size).reshape(-1, 2), counts)

    @cached_property
    def selection_rates(self) -> Floats:
        return ratio(self.selected.sum(1), self.cells.counts.sum(1))


def _accuracy(outcomes: Outcomes) -> float:
    false_positives, true_positives = outcomes.selected.sum(0)
    counts = outcomes.cells.counts.sum(0)
    return float(ratio(true_positives + counts[0] - false_positives, counts.sum()))


def _auc(outcomes: Outcomes) -> float:
    """The chance that a positive row scores above a negative one, with ties counted as half."""
    if outcomes.scores is None or not outcomes.cells.counts.sum(0).all():
        return np.nan
    positive = outcomes.cells.labels == 1
    high, low = np.sort(outcomes.scores[positive]), np.sort(outcomes.scores[~positive])
    beaten = np.searchsorted(low, high, "left").sum() + np.searchsorted(low, high, "right").sum()
    return float(beaten / (2 * len(high) * len(low)))


METRICS: dict[str, Callable[[Outcomes], float | np.floating | Floats]] = {
    "accuracy": _accuracy,
    "balanced_accuracy": lambda o: (o.overall_rates[1] + 1 - o.overall_rates[0]) / 2,
    "precision": lambda o: ratio(o.selected[:, 1].sum(), o.selected.sum()),
    "recall": lambda o: o.overall_rates[1],
    "auc": _auc,
    "meod": lambda o: np.ptp(o.rates[:, 1]),
    "maod": lambda o: np.ptp(o.rates.mean(1)),
    "smeod": lambda o: np.ptp(o.smoothed_rates[:, 1]),
    "smaod": lambda o: np.ptp(o.smoothed_rates.mean(1)),
    "dfpr": lambda o: np.ptp(o.rates[:, 0]),
    "eo_gap": lambda o: np.ptp(o.rates, axis=0).max(),
    "max_diff": lambda o: np.ptp(ratio(o.cells.counts[:, 1], o.cells.counts.sum(1))),
    "impact_ratio": lambda o: ratio(o.selection_rates.min(), o.selection_rates.max()),
}


def measure(outcomes: Outcomes) -> dict[str, float]:
    """Every metric in `METRICS`."""
    return {name: float(metric(outcomes)) for name, metric in METRICS.items()}
