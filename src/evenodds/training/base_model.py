"""Any scikit-learn classifier as a base model: feeding it, weighting its rows, and reading its scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, logit
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from evenodds._support.arrays import Floats, Matrix
from evenodds._support.lookup import unknown
from evenodds.errors import InputError
from evenodds.models import make_model
from evenodds.models.capabilities import Capabilities
from evenodds.treatments.training import TrainingSet, Treated

_SUREST = 1e-4  # keeps the log odds of a tree's 0 and 1 finite


def unfitted(estimator: Any, seed: int, classes: Sequence[Any]) -> Any:
    """A fresh copy of a classifier, or of the model with that name, that is seeded and knows `classes` as 0 and 1."""
    if estimator is None or isinstance(estimator, str):
        estimator = make_model(estimator or "logistic")
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__") or not is_classifier(estimator):
        raise InputError(f"{estimator!r} is not a scikit-learn classifier. Pass one, such as LogisticRegression().")
    if (fresh := clone(estimator)) is estimator:
        raise InputError(f"{type(estimator).__name__} cannot be trained again. Pass the classifier inside it.")
    codes, changes = {label: code for code, label in enumerate(classes)}, dict[str, Any]()
    for name, value in fresh.get_params().items():
        if name.endswith("random_state") and value is None:
            changes[name] = seed
        elif name.endswith("class_weight") and isinstance(value, dict):
            if strays := [label for label in value if label not in codes]:
                raise unknown("label in class_weight", strays[0], classes)
            changes[name] = {codes[label]: weight for label, weight in value.items()}
    return fresh.set_params(**changes)


def parameter(estimator: Any, name: str) -> str | None:
    """The keyword by which `estimator.fit` takes `name`, or None if it does not."""
    if has_fit_parameter(estimator, name):
        return name
    if isinstance(estimator, Pipeline):
        step, inner = estimator.steps[-1]
        found = parameter(inner, name)
        return None if found is None else f"{step}__{found}"
    searches = hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions")
    return parameter(estimator.estimator, name) if searches else None  # a search passes its keywords on


def fit(estimator: Any, training: TrainingSet, treated: Treated) -> Any:
    """The estimator, fitted on the treated rows, or on a sample of them if it has no use for so many."""
    capabilities = Capabilities.of(estimator)
    form, most = capabilities.form, capabilities.most_rows
    if most is not None and len(treated.cells) > most:
        chosen = np.random.default_rng(training.seed).random(len(treated.cells)) < most / len(treated.cells)
        treated = replace(treated.keep(chosen), cell_weights=treated.cell_weights)
    if form == "coded" and estimator.get_params().get("categorical_features") == "from_dtype":
        estimator.set_params(categorical_features=[field.categories is not None for field in training.encoder.fields])
    if estimator.get_params().get("min_cell_rows") == 0:
        estimator.set_params(min_cell_rows=training.min_cell_rows)
    groups: Any = treated.cells.groups
    if parameter(estimator, "sensitive_features") and not capabilities.takes_coded_groups:
        groups = np.array(groups.names, dtype=object)[groups.codes]
    given = {"sample_weight": treated.weights, "sensitive_features": groups}
    extras = {key: value for name, value in given.items() if value is not None and (key := parameter(estimator, name))}
    # The keywords are already addressed to their steps, which is not allowed while metadata is routed.
    with config_context(enable_metadata_routing=False):
        estimator.fit(_fed(estimator, training.matrix(treated, form)), treated.cells.labels, **extras)
    return estimator


def probabilities(estimator: Any, matrix: Matrix) -> Floats:
    """The chance of the label 1. A model with margins alone gets their logistic function."""
    matrix = _fed(estimator, matrix)
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(matrix)[:, 1], dtype=float)
    if hasattr(estimator, "decision_function"):
        return np.asarray(expit(estimator.decision_function(matrix)), dtype=float)
    return np.asarray(estimator.predict(matrix), dtype=float)


def log_odds(estimator: Any, matrix: Matrix) -> Floats:
    return as_log_odds(probabilities(estimator, matrix))


def as_log_odds(scores: Floats) -> Floats:
    return np.asarray(logit(np.clip(scores, _SUREST, 1 - _SUREST)))


def _fed(estimator: Any, matrix: Matrix) -> Matrix:
    return matrix.toarray() if sparse.issparse(matrix) and not get_tags(estimator).input_tags.sparse else matrix
