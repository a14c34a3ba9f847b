"""`Logistic` beside scikit-learn's `newton-cholesky` on the study's fits, in processor time on one thread.

python -m benchmarks.logistic      (six of the eight data sets need their files: see docs/datasets.md)
"""

import time
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from evenodds._support.arrays import Floats, Matrix
from evenodds.datasets import load_dataset
from evenodds.models.logistic import Logistic
from evenodds.models.svm.kernels import dense
from evenodds.study.fairbalance import PRESET
from evenodds.study.trial import held_out
from evenodds.treatments.training import TrainingSet, Treated


def fit_seconds(model: Any, X: Matrix, rows: Treated) -> float:
    """The least processor time of three fits."""
    times = []
    for _ in range(3):
        start = time.process_time()
        model.fit(X, rows.cells.labels, sample_weight=rows.weights)
        times.append(time.process_time() - start)
    return min(times)


def compare(name: str) -> Floats:
    """The seconds of the ten treatments' fits on one split: ours, and then scikit-learn's in two settings.

    Like for like, scikit-learn gets the same matrix and converges as closely. At its quickest it keeps its default
    tolerance, and gets the better of that matrix and a dense copy, whose making is not timed.
    """
    data = load_dataset(name)
    training = TrainingSet(data.take(~held_out(data, np.random.default_rng(0))))
    close, default = (LogisticRegression(solver="newton-cholesky", tol=tol) for tol in (1e-8, 1e-4))
    seconds = np.zeros(3)
    for arm in PRESET.arms:
        rows = training.treat(arm.treatment)
        X = training.matrix(rows, "expanded")
        quickest = min(fit_seconds(default, X, rows), fit_seconds(default, dense(X), rows))
        seconds += [fit_seconds(Logistic(), X, rows), fit_seconds(close, X, rows), quickest]
    return seconds


def print_row(name: str, seconds: Floats) -> None:
    ours, like_for_like, quickest = seconds
    print(f"| {name} | {ours * 1000:.0f} ms | {like_for_like / ours:.1f}× | {quickest / ours:.1f}× |", flush=True)


if __name__ == "__main__":
    print("| Ten fits on | logistic | newton-cholesky, like for like | At its quickest |\n|---|---|---|---|")
    totals = np.zeros(3)
    with threadpool_limits(1):
        for dataset in PRESET.datasets:
            measured = compare(dataset)
            print_row(dataset, measured)
            totals += measured
    print_row("All", totals)
