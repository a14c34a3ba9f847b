"""Outcomes from the arguments of `audit` and the scorers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenodds._support.arrays import Floats, Ints
from evenodds.auditing.metrics import Outcomes
from evenodds.core.groups import Cells, Groups
from evenodds.core.inputs import aligned, coded_column, one_column, shown
from evenodds.core.target import Target
from evenodds.errors import InputError


def outcomes_of(
    y_true: Any, y_pred: Any, sensitive_features: Any, y_score: Any, favorable: Any, ids: Any = None
) -> Outcomes:
    """Checked and aligned outcomes."""
    y_true, y_pred, sensitive_features, y_score, ids = aligned(
        y_true=y_true, y_pred=y_pred, sensitive_features=sensitive_features, y_score=y_score, ids=ids
    )
    labels, true_values = coded_column("y_true", y_true)
    decisions, predicted_values = coded_column("y_pred", y_pred)
    if not len(labels):
        raise InputError("y_true has no rows, so there is nothing to measure.")
    if len(true_values) > 2:
        raise InputError(f"y_true must have two values, but has {len(true_values):,}: {shown(true_values.tolist())}.")
    values = list(dict.fromkeys(true_values.tolist() + predicted_values.tolist()))
    if len(values) > 2 or len({isinstance(value, str) for value in values}) > 1:
        raise InputError(
            f"y_pred has {shown(predicted_values.tolist())}, but y_true has {shown(true_values.tolist())}. "
            "Give decisions in the labels' own two values, and scores as y_score."
        )
    target = _target(values, favorable)

    def positive(codes: Ints, known: NDArray[Any]) -> Ints:
        return np.array([value == target.values[1] for value in known.tolist()], dtype=np.int8)[codes]

    return Outcomes(
        Cells(Groups.of(sensitive_features), positive(labels, true_values), target),
        positive(decisions, predicted_values),
        None if y_score is None else _scores(y_score),
        None if ids is None else coded_column("ids", ids)[0],
    )


def _target(values: list[Any], favorable: Any) -> Target:
    """Only the codings 0 and 1, −1 and 1, and False and True say by themselves which value is favourable."""
    if favorable is None and (set(values) <= {0, 1} or set(values) == {-1, 1}):
        favorable = 1
    if favorable is None:
        return Target((min(values), max(values)), oriented=False)
    if len(values) == 2 and favorable not in values:
        raise InputError(f"The favourable value {favorable!r} is not one of the labels: {shown(values)}.")
    return Target((next((value for value in values if value != favorable), None), favorable))


def _scores(y_score: Any) -> Floats:
    column = pd.to_numeric(pd.Series(one_column("y_score", y_score), copy=False), errors="coerce")
    scores = column.to_numpy(dtype=float, na_value=np.nan)
    if bad := int((~np.isfinite(scores)).sum()):
        raise InputError(f"y_score has {bad:,} values that are missing or not finite numbers. Drop those rows.")
    return scores
