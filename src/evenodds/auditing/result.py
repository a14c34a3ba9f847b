"""An audit's result. It holds counts per group, and no rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from evenodds._support.arrays import Ints, ratio
from evenodds.auditing import display, uncertainty
from evenodds.auditing.metrics import METRICS, Outcomes, measure
from evenodds.core.groups import Cells
from evenodds.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Verdict = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Metrics, each group's rates, and a verdict. `attributes` has the same for each sensitive column alone."""

    metrics: dict[str, float]
    tolerance: float
    names: tuple[str, ...]
    counts: Ints
    selected: Ints
    attributes: dict[str, "Audit"]

    @cached_property
    def interval(self) -> uncertainty.Interval:
        """A 95% interval for the true `eo_gap`, as (low, high)."""
        return uncertainty.gap_interval(self.selected, self.counts)

    @cached_property
    def noise_floor(self) -> float:
        """The median `eo_gap` that a perfectly fair model would show on cells of these sizes."""
        return uncertainty.noise_floor(self.selected, self.counts)

    @property
    def verdict(self) -> Verdict:
        """`pass` if the interval lies within the tolerance, `fail` if it lies above, else `inconclusive`."""
        if self.interval.low > self.tolerance:
            return "fail"
        measurable = len(self.names) > 1 and self.counts.all()
        return "pass" if measurable and self.interval.high <= self.tolerance else "inconclusive"

    @cached_property
    def rows_needed(self) -> dict[str, int]:
        """For an inconclusive verdict, roughly how many more rows which groups need, most first."""
        if self.verdict != "inconclusive":
            return {}
        rows = uncertainty.rows_needed(self.selected, self.counts, self.tolerance)
        return {self.names[i]: int(rows[i]) for i in np.argsort(-rows, kind="stable") if rows[i]}

    @cached_property
    def groups(self) -> pd.DataFrame:
        """One row per group: its counts, and its rates with their 95% limits."""
        negatives, positives = self.counts.T
        false_positives, true_positives = self.selected.T
        rows, selected = self.counts.sum(1), self.selected.sum(1)
        columns: dict[str, Any] = {"rows": rows, "positives": positives, "negatives": negatives, "selected": selected}
        for name, part, whole in [
            ("tpr", true_positives, positives),
            ("fpr", false_positives, negatives),
            ("selection_rate", selected, rows),
            ("precision", true_positives, selected),
        ]:
            columns[name] = ratio(part, whole)
            columns[f"{name}_low"], columns[f"{name}_high"] = uncertainty.rate_limits(part, whole)
        columns["impact_ratio"] = ratio(columns["selection_rate"], np.fmax.reduce(columns["selection_rate"]))
        columns["rows_needed"] = [self.rows_needed.get(name, 0) for name in self.names]
        return pd.DataFrame(columns, index=pd.Index(self.names, name="group"))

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


def audit_outcomes(outcomes: Outcomes, tolerance: float = 0.1) -> Audit:
    """The audit of decisions whose cells are already coded."""
    if not 0 <= tolerance <= 1:
        raise InputError(f"The tolerance is {tolerance!r}. Give a gap between 0 and 1, such as 0.1.")
    metrics, groups = measure(outcomes), outcomes.cells.groups

    def result(part: Outcomes, metrics: dict[str, float], attributes: dict[str, Audit]) -> Audit:
        return Audit(metrics, float(tolerance), part.cells.groups.names, part.cells.counts, part.selected, attributes)

    def alone(attribute: str) -> Audit:
        if len(groups.attributes) == 1:
            return result(outcomes, metrics, {})
        part = Outcomes(Cells(groups.alone(attribute), outcomes.cells.labels), outcomes.decisions, outcomes.scores)
        # auc sorts the rows, and does not depend on the grouping.
        return result(
            part, {name: metrics[name] if name == "auc" else float(METRICS[name](part)) for name in metrics}, {}
        )

    return result(outcomes, metrics, {attribute: alone(attribute) for attribute in groups.attributes})


def _or_none(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value
