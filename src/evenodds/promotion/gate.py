"""The promotion gate: choose one candidate without the test rows, then judge it on them."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from evenodds.auditing import Audit
from evenodds.auditing.metrics import Outcomes
from evenodds.auditing.paired import utility_difference
from evenodds.config import Settings
from evenodds.promotion.decision import GateDecision, GateRule, listed, shown, signed

# A model must beat chance by this much balanced accuracy: on enough rows, a near-constant one beats it by a hair.
CONSTANT_MARGIN = 0.02


def judge(
    settings: Settings, audits: Mapping[str, Mapping[str, Audit]], test_outcomes: Callable[[str], Outcomes]
) -> GateDecision:
    """The rules that need no champion. `audits` holds each candidate's `selection` and `test` audits."""
    selection = {name: sides["selection"] for name, sides in audits.items()}
    name, choice = choose(settings, selection)
    baseline = _baseline(settings, name, selection)
    return GateDecision(
        name,
        [
            choice,
            fairness_rule(audits[name]["test"], settings.promote.strict),
            constant_rule(settings.promote.metric, test_outcomes(name)),
            _baseline_rule(settings, audits[name]["test"], baseline, audits[baseline]["test"]),
        ],
    )


def choose(settings: Settings, selection: Mapping[str, Audit]) -> tuple[str, GateRule]:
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
        return name, GateRule("choice", True, f"{name} {among} the fairness rule on held-out training rows.", evidence)
    name = min(selection, key=lambda name: _defined(selection[name].metrics["eo_gap"], 2))
    reason = (
        f"No candidate meets the fairness rule on held-out training rows. The nearest is {name}, "
        f"with a gap of {shown(selection[name].metrics['eo_gap'])}."
    )
    if not any(candidate.equalize for candidate in settings.candidates.values()):
        reason += " Try a candidate with `equalize: true`."
    return name, GateRule("choice", False, reason, evidence)


def fairness_rule(audit: Audit, strict: bool) -> GateRule:
    gap, tolerance = audit.metrics["eo_gap"], audit.tolerance
    low, high = audit.interval
    measured = f"The gap is {gap:.3f} (95% interval {low:.3f} to {high:.3f}; noise floor {audit.noise_floor:.3f})"
    passed = False
    if math.isnan(gap):
        empty = [name for name, counts in zip(audit.names, audit.counts, strict=True) if not counts.all()]
        reason = f"The gap cannot be measured: {listed(empty)} lacks rows of one label. Add rows, or pool the group."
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
    return GateRule("fairness", passed, reason, {**evidence, "tolerance": tolerance, "strict": strict})


def constant_rule(metric: str, outcomes: Outcomes) -> GateRule:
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
        f"{name} differs by {signed(leads[name].value)} (at least {signed(leads[name].low)})."
    )
    if short == ["accuracy"]:
        reason += " If one label is rare, set `promote.metric: balanced_accuracy`."
    evidence = {name: {**leads[name]._asdict(), "needed": needed[name]} for name in needed}
    return GateRule("better_than_constant", not short, reason, evidence)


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


def _baseline_rule(settings: Settings, audit: Audit, name: str, baseline: Audit) -> GateRule:
    metric, margin = settings.promote.metric, settings.promote.baseline_margin
    ours, theirs = audit.metrics[metric], _defined(baseline.metrics[metric], 0)
    passed = ours >= theirs - margin
    reason = (
        f"Its {metric} is {shown(ours)} against {theirs:.3f} for the untreated {name}, "
        f"{'within' if passed else 'outside'} the margin of {margin:g}."
    )
    evidence = {"metric": metric, "value": ours, "baseline": name, "baseline_value": theirs, "margin": margin}
    return GateRule("near_baseline", passed, reason, evidence)


def _defined(value: float, otherwise: float) -> float:
    return otherwise if math.isnan(value) else value
