"""The audit, the weights and the equalizer, timed beside fairlearn and AIF360: `python -m benchmarks.audit`.

AIF360 is no development dependency: its row is left out unless it is installed.
"""

import logging
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from fairlearn import metrics
from fairlearn.reductions import EqualizedOdds, ExponentiatedGradient
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score

from benchmarks.timing import seconds
from evenodds import FairClassifier, audit, sample_weights
from evenodds.datasets import load_dataset
from evenodds.study.trial import held_out
from evenodds.treatments.training import TrainingSet

RATES = {
    "tpr": metrics.true_positive_rate,
    "fpr": metrics.false_positive_rate,
    "selection_rate": metrics.selection_rate,
    "precision": precision_score,
}


def decisions(rows: int) -> tuple[Any, Any, pd.DataFrame]:
    """Labels, decisions, and two sensitive columns of text."""
    rng = np.random.default_rng(0)
    groups = pd.DataFrame({"sex": rng.choice(["F", "M"], rows), "race": rng.choice(["White", "Other"], rows)})
    y = (rng.random(rows) < 0.3).astype(int)
    return y, np.where(rng.random(rows) < 0.8, y, 1 - y), groups


def report(name: str, ours: float, theirs: float) -> None:
    print(f"{name}: {theirs / ours:,.0f}× ({ours:.3g} s against {theirs:.3g} s)", flush=True)


def time_audit(name: str, rows: int, **bootstrap: Any) -> None:
    y, predicted, groups = decisions(rows)
    # to_dict computes everything: the intervals, the noise floors and each attribute alone.
    ours = seconds(lambda: audit(y, predicted, sensitive_features=groups).to_dict(), 7)
    frame = partial(metrics.MetricFrame, metrics=RATES, y_true=y, y_pred=predicted, sensitive_features=groups)
    report(name, ours, seconds(lambda: frame(**bootstrap).by_group, 1))


def time_weights() -> None:
    logging.disable(logging.WARNING)  # AIF360 lists its missing extras on import
    from aif360.sklearn.preprocessing import Reweighing

    y, _, groups = decisions(1_000_000)
    table = groups.set_index(["sex", "race"], drop=False)
    labels = pd.Series(y, table.index)
    ours = partial(sample_weights, y, sensitive_features=groups, method="reweighing")
    theirs = partial(Reweighing(["sex", "race"]).fit_transform, table, labels)
    np.testing.assert_allclose(ours(), theirs()[1])
    report("sample_weights on a million rows, against AIF360's Reweighing", seconds(ours, 7), seconds(theirs, 1))


def time_equalizer() -> None:
    data = load_dataset("adult")
    data = data.take(~held_out(data, np.random.default_rng(0)))
    y, groups = data.cells.labels, data.cells.groups.codes
    model = FairClassifier(LogisticRegression(max_iter=1000), "reweighing", equalize=True)
    ours = seconds(lambda: model.fit(data.features, y, sensitive_features=groups))
    X = TrainingSet(data).expanded.toarray()
    peer = ExponentiatedGradient(LogisticRegression(max_iter=1000), EqualizedOdds())
    theirs = seconds(lambda: peer.fit(X, y, sensitive_features=groups), 1)
    report("Equalized logistic regression on adult, against ExponentiatedGradient", ours, theirs)


def main() -> None:
    time_audit("audit of a million rows, against MetricFrame", 1_000_000)
    resamples = {"n_boot": 100, "ci_quantiles": [0.025, 0.975], "random_state": 0}
    time_audit("audit of 15,000 rows, against MetricFrame with 100 resamples", 15_000, **resamples)
    time_equalizer()
    if find_spec("aif360"):
        time_weights()
    else:
        print("sample_weights was not timed: install aif360.")


if __name__ == "__main__":
    main()
