"""New rows against what was recorded of the champion's data and decisions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from evenodds._support.arrays import Bools
from evenodds.auditing import Audit
from evenodds.core.groups import Groups
from evenodds.promotion import drift
from evenodds.promotion.refusals import Refusals

# A selection rate has to move this far, and by more than noise, to raise an alert.
RATE_MOVE = 0.05
REFUSED_SHARE = 0.01
_FEWEST_ROWS_MISSED = 10


@dataclass
class Findings:
    """`metrics` is the point that this check adds to each series, and `alerts` is what a person should read."""

    rows: int
    metrics: dict[str, float] = field(default_factory=dict)
    alerts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    audit: Audit | None = None

    def check_refusals(self, refusals: Refusals) -> None:
        self.metrics["refused_share"] = refusals.refused / refusals.rows
        for counts in refusals.by_group:
            self.metrics[f"refused_share {counts['group']}"] = counts["refused"] / counts["rows"]
        # Any large file has a few bad rows, and an alert that comes every day is not read.
        if self.metrics["refused_share"] > REFUSED_SHARE:
            self.alerts.append(str(refusals))
        elif refusals.refused:
            self.notes.append(str(refusals))

    def check_features(self, table: pd.DataFrame, profiles: Mapping[str, dict[str, Any]]) -> None:
        for name, profile in profiles.items():
            shift = drift.shift(np.array(profile["counts"]), drift.histogram(table[name], profile), len(profiles))
            self.metrics[f"psi {name}"] = shift.psi
            if shift.drifted:
                self.alerts.append(f"The input {name!r} has drifted (PSI {shift.psi:.2f}).")

    def check_groups(self, groups: Groups, before: Mapping[str, int]) -> None:
        after = dict(zip(groups.names, np.bincount(groups.codes, minlength=len(groups.names)).tolist(), strict=True))
        names = list(dict.fromkeys([*before, *after]))
        old, new = (np.array([counts.get(name, 0) for name in names]) for counts in (before, after))
        shift = drift.shift(old, new)
        self.metrics["psi of groups"] = shift.psi
        if shift.drifted:
            self.alerts.append(f"The mix of groups has drifted (PSI {shift.psi:.2f}).")
        for name, was, now in zip(names, old, new, strict=True):
            self.metrics[f"share {name}"] = now / self.rows
            if name not in before:
                self.alerts.append(f"The group {name!r} is new ({now:,} rows): the champion was never audited on it.")
            elif not now and was / old.sum() * self.rows >= _FEWEST_ROWS_MISSED:
                self.alerts.append(
                    f"The group {name!r} is missing: it was {was / old.sum():.0%} of the champion's data."
                )

    def check_selection(
        self, groups: Groups, decisions: Bools, before: Mapping[str, tuple[int, int]], fewest_rows: int
    ) -> None:
        """`before` has each group's (selected, rows) among the champion's test rows."""
        rates = []
        for code, name in enumerate(groups.names):
            theirs = decisions[groups.codes == code]
            if len(theirs) < fewest_rows:
                self.notes.append(f"The group {name!r} has too few decisions to measure ({len(theirs)}).")
                continue
            rate = float(theirs.mean())
            rates.append(rate)
            self.metrics[f"selection_rate {name}"] = rate
            selected, rows = before.get(name, (0, 0))
            if rows >= fewest_rows and drift.rate_moved(
                (selected, rows), (int(theirs.sum()), len(theirs)), RATE_MOVE, len(groups.names)
            ):
                self.alerts.append(
                    f"The selection rate of {name!r} has moved from {selected / rows:.3f} to {rate:.3f}."
                )
        if len(rates) > 1 and max(rates) > 0:
            self.metrics["impact_ratio"] = min(rates) / max(rates)

    def check_audit(self, audit: Audit) -> None:
        self.audit = audit
        # The impact ratio needs no labels, so it is `check_selection`'s, from all rows.
        self.metrics |= {name: value for name, value in audit.metrics.items() if name != "impact_ratio"}
        self.metrics["noise_floor"] = audit.noise_floor
        if audit.verdict == "fail":
            self.alerts.append(f"The champion fails the audit on these rows. {audit.explanation}")
