"""Weighted fits against scikit-learn with fairlearn, and Fair-SMOTE against a plain fit. All on one thread."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, false_positive_rate, mean_prediction, true_positive_rate
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.timing import seconds
from evenodds.core.dataset import Dataset
from evenodds.core.target import Target
from evenodds.datasets import load_dataset
from evenodds.models.logistic import Logistic
from evenodds.study.design import Arm
from evenodds.study.fairbalance import PRESET
from evenodds.study.trial import Trial, held_out, run_trial
from evenodds.treatments import WEIGHTINGS
from evenodds.treatments.training import TrainingSet


def usual_way(data: Dataset, sensitive: pd.DataFrame) -> None:
    """One split, and on it a Pipeline and the paper's six metrics for each of the three weightings."""
    X, y = data.features, data.cells.labels
    train, test = train_test_split(np.arange(len(y)), test_size=0.3, stratify=data.cells.codes, random_state=0)
    rows = pd.DataFrame({"group": data.cells.groups.codes[train], "label": y[train]})
    cell, group, label = (rows.groupby(by)["label"].transform("size") for by in (["group", "label"], "group", "label"))
    for weights in (group * label / cell, group / cell, 1 / cell):
        encoder = make_column_transformer(
            (StandardScaler(), make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore"),
        )
        model = make_pipeline(encoder, LogisticRegression(max_iter=100_000))
        model.fit(X.iloc[train], y[train], logisticregression__sample_weight=weights / weights.mean())
        for part in (train, test):
            scores, A = model.predict_proba(X.iloc[part])[:, 1], sensitive.iloc[part]
            accuracy_score(y[part], Target.decide(scores))
            roc_auc_score(y[part], scores)
            rates = {"tpr": true_positive_rate, "fpr": false_positive_rate}
            MetricFrame(metrics=rates, y_true=y[part], y_pred=Target.decide(scores), sensitive_features=A).difference()
            MetricFrame(
                metrics=mean_prediction, y_true=y[part], y_pred=scores, sensitive_features=A, control_features=y[part]
            ).difference()


def weighted_fits() -> None:
    """The three weightings share one split and its encoding, as a study's ten treatments do."""
    arms = tuple(Arm(name, treatment=name) for name in WEIGHTINGS)
    for name in PRESET.datasets:
        data = load_dataset(name)
        sensitive = data.features[list(data.cells.groups.attributes)]
        ours = seconds(partial(run_trial, data, Trial(name, 0, arms)), 7) / len(arms)
        theirs = seconds(partial(usual_way, data, sensitive)) / len(arms)
        alone = seconds(partial(run_trial, data, Trial(name, 0, arms[1:2])), 7)
        times = f"{ours * 1000:.1f} ms against {theirs * 1000:.0f} ms"
        measured = f"{theirs / ours:.1f}× ({times}; {theirs / alone:.1f}× with a split of its own)"
        print(f"A weighted fit with its metrics, {name}: {measured}")


def oversample(training: TrainingSet) -> None:
    training.treated.clear()
    training.treat("fair-smote")


def peak_megabytes(training: TrainingSet) -> float:
    tracemalloc.start()
    oversample(training)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def fair_smote() -> None:
    adult = load_dataset("adult")
    data = adult.take(~held_out(adult, np.random.default_rng(0)))
    training, tenfold = TrainingSet(data), TrainingSet(data.take(np.tile(np.arange(len(data)), 10)))
    X, y = training.expanded, data.cells.labels
    taken = seconds(partial(oversample, training), 5)
    for name, model in (("scikit-learn's", LogisticRegression(max_iter=100_000)), ("our", Logistic())):
        plain = seconds(partial(model.fit, X, y), 5)
        measured = f"{taken / plain:.1f}× ({taken * 1000:.0f} ms against {plain * 1000:.0f} ms)"
        print(f"Fair-SMOTE on Adult, against {name} plain fit: {measured}")
    oversample(tenfold)
    small, large = peak_megabytes(training), peak_megabytes(tenfold)
    measured = f"{large / small:.1f}× ({large:.0f} MB against {small:.0f} MB)"
    print(f"Fair-SMOTE's memory at ten times the rows: {measured}")


if __name__ == "__main__":
    with threadpool_limits(1):
        weighted_fits()
        fair_smote()
