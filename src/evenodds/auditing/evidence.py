"""What an audit says when it falls short of a verdict, and whether a model does more than give one answer."""

from typing import TypeAlias

import numpy as np

from evenodds._support.arrays import Floats
from evenodds.auditing import paired, uncertainty
from evenodds.auditing.outcomes import Outcomes
from evenodds.auditing.result import Audit

# A model must beat chance by this much balanced accuracy: on enough rows, a near-constant one beats it by a hair.
CONSTANT_MARGIN = 0.02
TIED = 0.2  # a difference in doubt that is too small to give up usefulness for

Leads: TypeAlias = dict[str, tuple[paired.Difference, float]]


def doubt(audit: Audit) -> float:
    """How far the worst difference between two groups goes beyond what is harmless, in units of its margin of error.

    A difference is harmless if it is shown to be within the tolerance or, where the groups are too small for that,
    if it is within half its margin: about one standard error. Zero or less means that all are.
    """
    if not audit.measurable:
        return np.inf
    differences, margins = _differences(audit)
    harmless = np.maximum(audit.tolerance - margins, np.minimum(margins / 2, audit.tolerance))
    return float(np.max((differences - harmless) / margins))


def too_near_the_tolerance(audit: Audit) -> bool:
    """Whether a difference whose margin is at most half the tolerance lies within half that margin of it.

    Such groups are large enough for a fair model to show that it is. Without this reserve, a model just over the
    tolerance would get through on the first night that noise favoured it.
    """
    differences, margins = _differences(audit)
    return bool(((margins <= audit.tolerance / 2) & (differences + margins / 2 > audit.tolerance)).any())


def leads_over_constant(metric: str, outcomes: Outcomes) -> Leads:
    """By metric, the lead over the best single answer for everyone, and the lead that is needed."""
    negatives, positives = outcomes.cells.counts.sum(0)
    answer = np.full(len(outcomes.cells), positives >= negatives or metric == "precision")
    constant = Outcomes(outcomes.cells, answer, people=outcomes.people)
    needed = {"balanced_accuracy": CONSTANT_MARGIN}
    if metric in ("accuracy", "precision"):  # no model beats a constant's recall of 1, and auc ignores the decisions
        needed[metric] = 0
    return {name: (paired.utility_difference(name, outcomes, constant), lead) for name, lead in needed.items()}


def short_of_constant(leads: Leads) -> list[str]:
    """The metrics by which a model is not clearly better than one answer for everyone."""
    return [name for name, (lead, needed) in leads.items() if not lead.low > needed]


def beats_constant(metric: str, outcomes: Outcomes) -> bool:
    return not short_of_constant(leads_over_constant(metric, outcomes))


def _differences(audit: Audit) -> tuple[Floats, Floats]:
    """Every measurable difference between two groups' rates, and the distance to its upper limit."""
    rates = audit.tally.rates
    differences = rates[:, None] - rates[None, :]
    upper = uncertainty.difference_limits(*audit.tally, audit.contenders)[1]
    known = ~np.isnan(upper)
    return differences[known], np.maximum(upper - differences, 1e-9)[known]
