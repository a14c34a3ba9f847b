"""An audit's result. It holds counts per group, and no rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from evenodds._support.arrays import Bools, Ints, ratio
from evenodds.auditing import display, uncertainty
from evenodds.auditing.metrics import METRICS, measure
from evenodds.auditing.outcomes import RATES, SELECTION_RATE, Outcomes, Rate, Tally
from evenodds.auditing.policy import DEFAULT_POLICY, Policy
from evenodds.core.target import Target

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Verdict = Literal["pass", "fail", "inconclusive"]

# A verdict that leaves out more than this share of the rows cannot be `pass`.
MOST_UNCOVERED = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Metrics, each group's rates, and a verdict. `attributes` has the same for each sensitive column alone."""

    metrics: dict[str, float]
    policy: Policy
    target: Target
    names: tuple[str, ...]
    counts: Ints
    selected: Ints
    tallies: dict[Rate, Tally]
    attributes: dict[str, "Audit"]
    contenders: int = 1  # the models among which these rows helped to choose
    fewest_shown: int = 0  # the figures of fewer people would tell of single ones
    undecided: Ints | int = 0  # each group's further rows, which have a label and are not audited

    @property
    def tolerance(self) -> float:
        return float(self.policy.tolerance)

    @property
    def gap(self) -> float:
        """The criterion's gap, as measured."""
        return self.metrics[self.policy.criterion.gap]

    @cached_property
    def covered(self) -> Bools:
        """By [group, rate of the criterion]: whether enough people are behind the rate to measure it."""
        return np.asarray(self.policy.criterion.tally(self.tallies).trials >= self.policy.fewest_people)

    @cached_property
    def tally(self) -> Tally:
        """The criterion's hits and trials, less those too few to measure."""
        hits, trials = self.policy.criterion.tally(self.tallies)
        return Tally(np.where(self.covered, hits, 0), np.where(self.covered, trials, 0))

    @property
    def measurable(self) -> bool:
        """Whether each of the criterion's rates can be measured in two groups or more."""
        return uncertainty.comparable(self.tally.trials)

    @cached_property
    def hidden(self) -> Bools:
        """The groups of so few people that they show only their size."""
        return np.asarray(self.tallies[SELECTION_RATE].trials < self.fewest_shown)

    @cached_property
    def not_covered(self) -> dict[str, int]:
        """The groups with a rate too small to measure, and their rows. The verdict says nothing of that rate."""
        rows = self.counts.sum(1) + self.undecided
        return {self.names[group]: int(rows[group]) for group in np.flatnonzero(~self.covered.all(1))}

    @property
    def covers_enough(self) -> bool:
        return self.measurable and sum(self.not_covered.values()) <= MOST_UNCOVERED * self.rows

    @property
    def rows(self) -> int:
        return int(self.counts.sum() + np.sum(self.undecided))

    @cached_property
    def interval(self) -> uncertainty.Interval:
        """A 95% interval for the true gap, as (low, high)."""
        return uncertainty.gap_interval(*self.tally, self.contenders)

    @cached_property
    def noise_floor(self) -> float:
        """The median gap that a perfectly fair model would show on cells of these sizes."""
        return uncertainty.noise_floor(*self.tally)

    @cached_property
    def verdict(self) -> Verdict:
        """`pass` if the interval lies within the tolerance, `fail` if it lies above, else `inconclusive`.

        An attribute alone holds people whose intersections are too small to measure, so it too can fail, or
        prevent a pass.
        """
        alone = [audit for audit in self.attributes.values() if audit.measurable]
        if any(audit.interval.low > self.tolerance for audit in (self, *alone)):
            return "fail"
        if self.covers_enough and all(audit.interval.high <= self.tolerance for audit in (self, *alone)):
            return "pass"
        return "inconclusive"

    @cached_property
    def rows_needed(self) -> dict[str, int]:
        """For an inconclusive verdict, roughly how many more rows which groups need, most first."""
        if self.verdict != "inconclusive" or len(self.names) < 2:
            return {}
        groups = np.flatnonzero(self.covered.all(1) | (not self.covers_enough))
        hits, trials = (table[groups] for table in self.policy.criterion.tally(self.tallies))
        if len(groups) < 2:
            return {}
        missing = uncertainty.trials_needed(hits, trials, self.tolerance, self.contenders)
        rows = self.counts[groups].sum(1, keepdims=True)
        rows_per_trial = np.where(trials > 0, ratio(rows, trials), rows + 2)
        needed = {
            self.names[group]: _rounded_up(most)
            for group, most in zip(groups, (missing * rows_per_trial).max(1), strict=True)
        }
        return {name: needed[name] for name in sorted(needed, key=lambda name: -needed[name]) if needed[name]}

    @cached_property
    def groups(self) -> pd.DataFrame:
        """One row per group: its counts, and its rates with their 95% limits."""
        negatives, positives = self.counts.T
        columns: dict[str, Any] = {"rows": self.counts.sum(1), "positives": positives, "negatives": negatives}
        columns["selected"] = self.selected.sum(1)
        for rate in RATES:
            columns[rate.name] = self.tallies[rate].rates
            columns[f"{rate.name}_low"], columns[f"{rate.name}_high"] = uncertainty.rate_limits(*self.tallies[rate])
        selection = self.tallies[SELECTION_RATE]
        references = selection.rates[(selection.trials >= self.policy.fewest_people) & self.target.oriented]
        columns["impact_ratio"] = ratio(selection.rates, references.max(initial=0))
        columns["rows_needed"] = [self.rows_needed.get(name, 0) for name in self.names]
        table = pd.DataFrame(columns, index=pd.Index(self.names, name="group"))
        if self.hidden.any():
            figures = table.columns.drop(["rows", "rows_needed"])
            table[figures] = table[figures].mask(pd.Series(self.hidden, table.index))
            table["rows"] += np.where(self.hidden, self.undecided, 0)
        return table

    @property
    def explanation(self) -> str:
        """The reason for the verdict, in a few sentences."""
        return display.explanation(self)

    def to_dict(self) -> dict[str, Any]:
        """Everything, as strict JSON values: what cannot be measured is None."""
        return {
            "verdict": self.verdict,
            "explanation": self.explanation,
            "tolerance": self.tolerance,
            "interval": list(self.interval),
            "noise_floor": _or_none(self.noise_floor),
            "metrics": {name: _or_none(value) for name, value in self.metrics.items()},
            "rows_needed": dict(self.rows_needed),
            "not_covered": dict(self.not_covered),
            "groups": [
                {key: _or_none(value) for key, value in group.items()}
                for group in self.groups.reset_index().to_dict("records")
            ],
            "attributes": {name: alone.to_dict() for name, alone in self.attributes.items()},
        }

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Each group's true and false positive rate with its interval, on `ax` or on a new figure."""
        from evenodds.auditing.plot import plot_rates

        return plot_rates(self, ax)

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)


def audit_outcomes(
    outcomes: Outcomes, policy: Policy = DEFAULT_POLICY, contenders: int = 1, fewest_shown: int = 0
) -> Audit:
    """The audit of decisions whose cells are already coded."""
    outcomes = replace(outcomes, fewest_people=policy.fewest_people)
    if outcomes.people is not None and pd.Index(outcomes.people).is_unique:  # counting rows is far quicker
        outcomes = replace(outcomes, people=None)
    metrics, groups = measure(outcomes), outcomes.cells.groups

    def result(part: Outcomes, metrics: dict[str, float], attributes: dict[str, Audit]) -> Audit:
        cells = part.cells
        tables = cells.groups.names, cells.counts, part.selected, part.tallies
        return Audit(metrics, policy, cells.target, *tables, attributes, contenders, fewest_shown)

    def alone(attribute: str) -> Audit:
        if len(groups.attributes) == 1:
            return result(outcomes, metrics, {})
        part = replace(outcomes, cells=replace(outcomes.cells, groups=groups.alone(attribute)))
        regrouped = {name: metric(part) for name, metric in METRICS.items() if metric.of != "usefulness"}
        return result(part, metrics | regrouped, {})

    return result(outcomes, metrics, {attribute: alone(attribute) for attribute in groups.attributes})


def _rounded_up(rows: float) -> int:
    """To two significant figures."""
    step = 10 ** max(len(str(math.ceil(rows))) - 2, 0)
    return int(math.ceil(rows / step) * step)


def _or_none(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value
