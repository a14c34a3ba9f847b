"""The promotion gate: choose one candidate without the test rows, then judge it on them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from evenodds.auditing import Audit
from evenodds.config import Settings
from evenodds.metrics import Outcomes
from evenodds.paired import gap_difference, utility_difference

# A model must beat chance by this much balanced accuracy: on enough rows, a near-constant one beats it by a hair.
CONSTANT_MARGIN = 0.02
FEWEST_SHARED_ROWS = 30
_START_AFRESH = "If that is intended, run `evenodds run --ignore-champion` once."


@dataclass(frozen=True)
class Rule:
    name: str
    passed: bool
    reason: str
    evidence: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Decision:
    candidate: str
    rules: list[Rule]

    @property
    def passed(self) -> bool:
        return all(rule.passed for rule in self.rules)

    @property
    def objections(self) -> str:
        return " ".join(rule.reason for rule in self.rules if not rule.passed)

    def to_dict(self) -> dict[str, Any]:
        return {"candidate": self.candidate, "passed": self.passed, "rules": [asdict(rule) for rule in self.rules]}


def judge(
    settings: Settings, audits: Mapping[str, Mapping[str, Audit]], test_outcomes: Callable[[str], Outcomes]
) -> Decision:
    """The rules that need no champion. `audits` holds each candidate's `selection` and `test` audits."""
    selection = {name: sides["selection"] for name, sides in audits.items()}
    name, choice = choose(settings, selection)
    baseline = _baseline(settings, name, selection)
    return Decision(
        name,
        [
            choice,
            fairness_rule(audits[name]["test"], settings.promote.strict),
            constant_rule(settings.promote.metric, test_outcomes(name)),
            _baseline_rule(settings, audits[name]["test"], baseline, audits[baseline]["test"]),
        ],
    )


def choose(settings: Settings, selection: Mapping[str, Audit]) -> tuple[str, Rule]:
    """The most useful candidate that meets the fairness rule; failing that, the one that comes nearest."""
    metric = settings.promote.metric
    fair = [name for name, audit in selection.items() if fairness_rule(audit, settings.promote.strict).passed]
    evidence = {
        name: {
            metric: audit.metrics[metric],
            "eo_gap": audit.metrics["eo_gap"],
            "verdict": audit.verdict,
            "fair": name in fair,
        }
        for name, audit in selection.items()
    }
    if fair:
        name = max(fair, key=lambda name: _defined(selection[name].metrics[metric], -1))
        among = (
            "is the only candidate that meets"
            if len(fair) == 1
            else f"has the best {metric} of the {len(fair)} candidates that meet"
        )
        return name, Rule("choice", True, f"{name} {among} the fairness rule on held-out training rows.", evidence)
    name = min(selection, key=lambda name: _defined(selection[name].metrics["eo_gap"], 2))
    reason = (
        f"No candidate meets the fairness rule on held-out training rows. The nearest is {name}, "
        f"with a gap of {_shown(selection[name].metrics['eo_gap'])}."
    )
    if not any(candidate.equalize for candidate in settings.candidates.values()):
        reason += " Try a candidate with `equalize: true`."
    return name, Rule("choice", False, reason, evidence)


def fairness_rule(audit: Audit, strict: bool) -> Rule:
    gap, tolerance = audit.metrics["eo_gap"], audit.tolerance
    low, high = audit.interval
    measured = f"The gap is {gap:.3f} (95% interval {low:.3f} to {high:.3f}; noise floor {audit.noise_floor:.3f})"
    passed = False
    if math.isnan(gap):
        empty = [name for name, counts in zip(audit.names, audit.counts, strict=True) if not counts.all()]
        reason = f"The gap cannot be measured: {_listed(empty)} lacks rows of one label. Add rows, or pool the group."
    elif len(audit.names) < 2:
        reason = "All rows are in one group, so there is no gap to measure."
    elif audit.verdict == "pass":
        passed, reason = True, f"{measured}, shown to be within the tolerance of {tolerance:g}."
    elif audit.verdict == "fail":
        reason = f"{measured}, shown to be above the tolerance of {tolerance:g}."
    elif gap > tolerance:
        reason = f"{measured}, above the tolerance of {tolerance:g}, though the verdict is inconclusive."
        if audit.noise_floor > tolerance:
            reason += " With groups this small even a fair model would usually miss it: add rows, or merge groups."
    elif strict:
        reason = f"{measured}: inconclusive, and `strict` demands a pass."
    else:
        passed = True
        reason = f"{measured}: within the tolerance of {tolerance:g} as measured, but inconclusive on this many rows."
    evidence = {"eo_gap": gap, "interval": [low, high], "noise_floor": audit.noise_floor, "verdict": audit.verdict}
    return Rule("fairness", passed, reason, {**evidence, "tolerance": tolerance, "strict": strict})


def constant_rule(metric: str, outcomes: Outcomes) -> Rule:
    """One answer for everyone has no gap at all, so a fair model has to show that it does more than that."""
    negatives, positives = outcomes.cells.counts.sum(0)
    answer = np.full(len(outcomes.cells), positives >= negatives or metric == "precision")
    constant = Outcomes(outcomes.cells, answer, answer.astype(float))
    # No model beats a constant's recall of 1, and auc says nothing of the decisions.
    needed = {"balanced_accuracy": CONSTANT_MARGIN} | ({metric: 0} if metric in ("accuracy", "precision") else {})
    leads = {name: utility_difference(name, outcomes, constant) for name in needed}
    short = [name for name in needed if not leads[name].low > needed[name]]
    name = short[0] if short else list(needed)[-1]
    reason = (
        f"It is {'not ' if short else ''}clearly better than giving everyone the same answer: "
        f"{name} differs by {_signed(leads[name].value)} (at least {_signed(leads[name].low)})."
    )
    if short == ["accuracy"]:
        reason += " If one label is rare, set `promote.metric: balanced_accuracy`."
    evidence = {name: {**leads[name]._asdict(), "needed": needed[name]} for name in needed}
    return Rule("better_than_constant", not short, reason, evidence)


def data_rule(settings: Settings, rows: int, groups: Sequence[str], old_rows: int, old_groups: Sequence[str]) -> Rule:
    """A source that was cut short, or that lost a group, can give a model that looks fine on what is left."""
    lost = sorted(set(old_groups) - set(groups))
    evidence = {"rows": rows, "champion_rows": old_rows, "lost_groups": lost[:20]}
    if lost:
        reason = f"The champion's data had {_listed(lost)}, and this data does not. {_START_AFRESH}"
    elif rows < settings.promote.min_rows_share * old_rows:
        reason = f"The data has shrunk to {rows:,} rows from the champion's {old_rows:,}. {_START_AFRESH}"
    else:
        return Rule(
            "data",
            True,
            f"The data has {rows:,} rows against the champion's {old_rows:,}, and all its groups.",
            evidence,
        )
    return Rule("data", False, reason, evidence)


def champion_rules(metric: str, new: Outcomes, champion: Outcomes) -> list[Rule]:
    """Both are the models' outcomes on the same rows, none of which either trained on."""
    rows = len(new.cells)
    if rows < FEWEST_SHARED_ROWS or not new.cells.counts.sum(0).all():
        return [incomparable(f"only {rows:,} test rows are new to it")]
    useful, gap = utility_difference(metric, new, champion), gap_difference(new, champion)
    worse, less_fair = useful.high < 0, gap.low > 0
    on = f"on {rows:,} rows that neither trained on"
    return [
        Rule(
            "as_useful_as_champion",
            not worse,
            f"It is {'' if worse else 'not '}significantly less useful than the champion: "
            f"{metric} differs by {_signed(useful.value)} {on}.",
            {"metric": metric, "rows": rows, **useful._asdict()},
        ),
        Rule(
            "as_fair_as_champion",
            not less_fair,
            f"It is {'' if less_fair else 'not '}significantly less fair than the champion: "
            f"the gap differs by {_signed(gap.value)} {on}.",
            {"metric": "eo_gap", "rows": rows, **gap._asdict()},
        ),
    ]


def incomparable(why: str) -> Rule:
    return Rule("comparable_with_champion", False, f"It cannot be compared with the champion: {why}. {_START_AFRESH}")


def _baseline(settings: Settings, chosen: str, selection: Mapping[str, Audit]) -> str:
    """The untreated candidate of the same model if there is one, else the most useful untreated one."""
    candidates = settings.candidates
    return max(
        (name for name, candidate in candidates.items() if candidate.untreated),
        key=lambda name: (
            candidates[name].model == candidates[chosen].model,
            _defined(selection[name].metrics[settings.promote.metric], -1),
        ),
    )


def _baseline_rule(settings: Settings, audit: Audit, name: str, baseline: Audit) -> Rule:
    metric, margin = settings.promote.metric, settings.promote.baseline_margin
    ours, theirs = audit.metrics[metric], _defined(baseline.metrics[metric], 0)
    passed = ours >= theirs - margin
    reason = (
        f"Its {metric} is {_shown(ours)} against {theirs:.3f} for the untreated {name}, "
        f"{'within' if passed else 'outside'} the margin of {margin:g}."
    )
    evidence = {"metric": metric, "value": ours, "baseline": name, "baseline_value": theirs, "margin": margin}
    return Rule("near_baseline", passed, reason, evidence)


def _defined(value: float, otherwise: float) -> float:
    return otherwise if math.isnan(value) else value


def _shown(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.3f}"


def _signed(value: float) -> str:
    return "an undefined amount" if math.isnan(value) else f"{value:+.3f}"


def _listed(groups: Sequence[str]) -> str:
    more = f" and {len(groups) - 3} more" if len(groups) > 3 else ""
    return f"the group{'s' if len(groups) > 1 else ''} {', '.join(map(repr, groups[:3]))}{more}"
