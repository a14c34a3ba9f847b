"""Fairness metrics as scikit-learn scorers."""

from typing import Any

from sklearn import config_context
from sklearn.metrics import make_scorer

from evenodds._support.lookup import unknown
from evenodds.auditing.arguments import outcomes_of
from evenodds.auditing.metrics import METRICS
from evenodds.errors import InputError

_GAPS = ("eo_gap", "meod", "dfpr", "maod", "smeod", "smaod")
_SMOOTHED = ("smeod", "smaod")


def fairness_scorer(metric: str = "eo_gap") -> Any:
    """A scorer that asks for `sensitive_features` through metadata routing.

    Higher is better, as scikit-learn expects, so a gap comes back negated. `impact_ratio` keeps its sign.
    """
    if metric not in (*_GAPS, "impact_ratio"):
        raise unknown("fairness metric", metric, [*_GAPS, "impact_ratio"])
    scorer = make_scorer(
        fairness_score,
        response_method="predict_proba" if metric in _SMOOTHED else "predict",
        greater_is_better=metric not in _GAPS,
        metric=metric,
    )
    with config_context(enable_metadata_routing=True):
        return scorer.set_score_request(sensitive_features=True)


def fairness_score(y_true: Any, response: Any, *, metric: str, sensitive_features: Any = None) -> float:
    """One metric of decisions, or of probabilities if it is a smoothed one."""
    if sensitive_features is None:
        raise InputError(
            "The scorer was given no sensitive_features. Call sklearn.set_config(enable_metadata_routing=True), then "
            "pass them to the search's fit, or to cross_validate as params={'sensitive_features': A}."
        )
    decisions, scores = (y_true, response) if metric in _SMOOTHED else (response, None)
    return float(METRICS[metric](outcomes_of(y_true, decisions, sensitive_features, scores, None)))
