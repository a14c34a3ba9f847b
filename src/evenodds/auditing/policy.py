"""What fair and useful mean. Training aims for the very policy that the gate judges."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from evenodds._support.arrays import Ints
from evenodds._support.lookup import unknown
from evenodds.auditing.metrics import metrics_of
from evenodds.auditing.outcomes import FPR, TPR, Rate, Tally
from evenodds.core.target import Target
from evenodds.errors import InputError


@dataclass(frozen=True)
class Criterion:
    """Rates that must agree between groups. The gap is the widest spread of any of them."""

    title: str
    gap: str  # the gap's name in METRICS
    rates: tuple[Rate, ...]

    @property
    def labels_counted(self) -> Ints:
        """By [label, rate]: 1 if rows with that label are among the rate's trials."""
        return np.array([[(label, 1) in rate.trials for rate in self.rates] for label in range(Target.strata)], int)

    def tally(self, tallies: Mapping[Rate, Tally]) -> Tally:
        """Hits and trials by [group, rate]."""
        hits, trials = zip(*(tallies[rate] for rate in self.rates), strict=True)
        return Tally(np.column_stack(hits), np.column_stack(trials))


EQUALIZED_ODDS = Criterion("Equalized odds", "eo_gap", (FPR, TPR))


@dataclass(frozen=True)
class Policy:
    criterion: Criterion = EQUALIZED_ODDS
    tolerance: float = 0.1  # the largest gap that counts as fair
    usefulness: str = "accuracy"  # its name in METRICS
    fewest_people: int = 10  # a rate of fewer is too small to measure, and the policy does not cover it

    def __post_init__(self) -> None:
        if not isinstance(self.tolerance, int | float | np.number) or not 0 <= self.tolerance <= 1:
            raise InputError(f"The tolerance is {self.tolerance!r}. Give a gap between 0 and 1, such as 0.1.")
        if self.usefulness not in metrics_of("usefulness"):
            raise unknown("metric of usefulness", self.usefulness, metrics_of("usefulness"))

    @property
    def objective(self) -> str:
        """What training maximises. Recall, precision and AUC set no sensible cutoff, so balanced accuracy stands in."""
        return "accuracy" if self.usefulness == "accuracy" else "balanced_accuracy"

    @property
    def balanced(self) -> bool:
        """Whether the two labels weigh the same in the objective, however many rows each has."""
        return self.objective == "balanced_accuracy"


DEFAULT_POLICY = Policy()
