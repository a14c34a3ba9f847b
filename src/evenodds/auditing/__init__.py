"""Audit a model's decisions for equalized odds, and tell noise from unfairness."""

from typing import Any

from evenodds.auditing.arguments import outcomes_of
from evenodds.auditing.metrics import Outcomes
from evenodds.auditing.policy import Policy
from evenodds.auditing.result import Audit, Verdict, audit_outcomes
from evenodds.errors import InputError

__all__ = ["Audit", "Verdict", "audit", "audit_comparable", "audit_outcomes"]


def audit(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    y_score: Any = None,
    tolerance: float = 0.1,
    favorable: Any = None,
    ids: Any = None,
) -> Audit:
    """Compare true and false positive rates across every combination of the sensitive columns.

    `y_true` and `y_pred` hold the same two values. 1 or True is the favourable one unless `favorable` names it.
    For other values the gap and the verdict are the same either way, and metrics that are not are NaN until it is
    named. `y_score` is the score of the favourable value, or else of the later in sorted order. With `ids`, rows
    of one person count as one in the intervals.
    """
    policy = Policy(tolerance=tolerance)
    return audit_comparable(outcomes_of(y_true, y_pred, sensitive_features, y_score, favorable, ids), policy)


def audit_comparable(outcomes: Outcomes, policy: Policy) -> Audit:
    """`audit_outcomes`, refusing rows that form a single group."""
    if len(names := outcomes.cells.groups.names) < 2:
        raise InputError(f"Every row is in the group {names[0]!r}, and an audit compares two groups or more.")
    return audit_outcomes(outcomes, policy)
