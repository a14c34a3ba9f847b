"""The gate's rules that compare a run with the champion."""

from collections.abc import Sequence

from evenodds.auditing.metrics import Outcomes
from evenodds.auditing.paired import gap_difference, utility_difference
from evenodds.config import Settings
from evenodds.promotion.decision import GateRule, listed, signed

FEWEST_SHARED_ROWS = 30
_START_AFRESH = "If that is intended, run `evenodds run --ignore-champion` once."


def data_rule(
    settings: Settings, rows: int, groups: Sequence[str], old_rows: int, old_groups: Sequence[str]
) -> GateRule:
    """A source that was cut short, or that lost a group, can give a model that looks fine on what is left."""
    lost = sorted(set(old_groups) - set(groups))
    evidence = {"rows": rows, "champion_rows": old_rows, "lost_groups": lost[:20]}
    if lost:
        reason = f"The champion's data had {listed(lost)}, and this data does not. {_START_AFRESH}"
    elif rows < settings.promote.min_rows_share * old_rows:
        reason = f"The data has shrunk to {rows:,} rows from the champion's {old_rows:,}. {_START_AFRESH}"
    else:
        return GateRule(
            "data",
            True,
            f"The data has {rows:,} rows against the champion's {old_rows:,}, and all its groups.",
            evidence,
        )
    return GateRule("data", False, reason, evidence)


def champion_rules(metric: str, new: Outcomes, champion: Outcomes) -> list[GateRule]:
    """Both are the models' outcomes on the same rows, none of which either trained on."""
    rows = len(new.cells)
    if rows < FEWEST_SHARED_ROWS or not new.cells.counts.sum(0).all():
        return [incomparable(f"only {rows:,} test rows are new to it")]
    useful, gap = utility_difference(metric, new, champion), gap_difference(new, champion)
    worse, less_fair = useful.high < 0, gap.low > 0
    on = f"on {rows:,} rows that neither trained on"
    return [
        GateRule(
            "as_useful_as_champion",
            not worse,
            f"It is {'' if worse else 'not '}significantly less useful than the champion: "
            f"{metric} differs by {signed(useful.value)} {on}.",
            {"metric": metric, "rows": rows, **useful._asdict()},
        ),
        GateRule(
            "as_fair_as_champion",
            not less_fair,
            f"It is {'' if less_fair else 'not '}significantly less fair than the champion: "
            f"the gap differs by {signed(gap.value)} {on}.",
            {"metric": "eo_gap", "rows": rows, **gap._asdict()},
        ),
    ]


def incomparable(why: str) -> GateRule:
    return GateRule(
        "comparable_with_champion", False, f"It cannot be compared with the champion: {why}. {_START_AFRESH}"
    )
