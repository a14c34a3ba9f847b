"""FairSVC beside scikit-learn's SVC and a dense QP, and at a million rows.

python -m benchmarks.svm [compas] [adult] [million]      (COMPAS needs its file: see docs/datasets.md)
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from cvxopt import matrix, solvers, spmatrix
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from benchmarks.timing import print_target, seconds
from evenodds import FairSVC
from evenodds._support.arrays import Floats
from evenodds.core.groups import Cells
from evenodds.datasets import RECIPES, load_dataset
from evenodds.models.svm.kernels import dense
from evenodds.tables.encoding import Encoder


def encoded(table: pd.DataFrame, encoder: Encoder) -> Floats:
    return dense(encoder.expand(encoder.code(table)))


def compas() -> None:
    """Without the charge's description, SVC is quicker and many rows repeat. With noise added, none does."""
    rng = np.random.default_rng(0)
    data = load_dataset("compas-mt")
    data = data.take(rng.permutation(len(data))[:4320])
    y, groups = data.cells.labels, data.cells.groups
    whole, narrow = (
        encoded(table, Encoder().fit(table)) for table in (data.features, data.features.drop(columns="c_charge_desc"))
    )
    FairSVC().fit(narrow[:100], y[:100])  # Numba compiles once after an install
    forms = {"all columns": whole, "few columns, no repeats": narrow + rng.normal(0, 0.01, narrow.shape)}
    for form, X in {**forms, "few columns": narrow}.items():
        plain = seconds(partial(SVC().fit, X, y))
        for constraint in ("eo", "both", "mt"):
            model = FairSVC(constraint)
            ours = seconds(partial(model.fit, X, y, sensitive_features=groups))
            name = f"COMPAS, {form}, {constraint}: time over SVC's"
            print_target(name, f"{ours / plain:.2f}× ({ours:.2f} s, {plain:.2f} s)", "at most 2×", ours <= 2 * plain)
    objectives: list[float] = []
    theirs = seconds(lambda: objectives.append(dense_qp(X, data.cells, model)), 1)
    measured = f"{theirs / ours:.0f}× ({theirs:.1f} s)"
    print_target(f"COMPAS, {form}, mt: speed over cvxopt", measured, "10× or more", theirs >= 10 * ours)
    difference = abs(model.objective_ / objectives[0] - 1)
    print_target("The two objectives' relative difference", f"{difference:.0e}", "under 1e-4", difference < 1e-4)


def dense_qp(X: Floats, cells: Cells, model: FairSVC) -> float:
    """The optimum of the model's dual problem by cvxopt, which is given the order and the bounds in sparse form."""
    assert model.order_
    count, signs = len(X), 2.0 * cells.labels - 1
    high, low = (cells.codes == 2 * cells.groups.names.index(name) for name in model.order_)
    contrast = high / high.sum() - low / low.sum()
    kernel = rbf_kernel(X, gamma=model.gamma_)
    column = kernel @ contrast
    products = np.block(
        [[kernel * signs * signs[:, None], (signs * column)[:, None]], [signs * column, contrast @ column]]
    )
    bounds = spmatrix([-1.0] * (count + 1) + [1.0] * count, range(2 * count + 1), [*range(count + 1), *range(count)])
    solution = solvers.qp(
        matrix(products),
        matrix(-np.r_[np.ones(count), model.rho_]),
        bounds,
        matrix(np.r_[np.zeros(count + 1), np.full(count, model.C_)]),
        matrix(np.r_[signs, 0][None]),
        matrix(0.0),
        options={"show_progress": False},
    )
    return float(-solution["primal objective"])


def adult() -> None:
    data, split = load_dataset("adult-mt"), -RECIPES["adult-mt"].test_rows
    train, test = data.take(slice(split)), data.take(slice(split, None))
    encoder = Encoder().fit(train.features)
    X, y, held_out = encoded(train.features, encoder), train.cells.labels, encoded(test.features, encoder)
    svc = SVC()
    plain = seconds(partial(svc.fit, X, y), 1)
    goal = svc.score(held_out, test.cells.labels)
    for constraint in (None, "mt", "eo", "both"):
        model = FairSVC(constraint)
        ours = seconds(partial(model.fit, X, y, sensitive_features=train.cells.groups))
        accuracy = model.score(held_out, test.cells.labels)
        measured = f"{plain / ours:.1f}× ({ours:.2f} s, {plain:.1f} s)"
        print_target(f"Adult, {constraint}: speed over SVC", measured, "10× or more", plain >= 10 * ours)
        target = f"within 0.003 of {goal:.4f}"
        print_target(f"Adult, {constraint}: accuracy", f"{accuracy:.4f}", target, accuracy >= goal - 0.003)


def fit_resampled(rows: int) -> tuple[float, float]:
    """Seconds and the process's peak gigabytes, for Adult's rows drawn with noise so that none repeats."""
    data, rng = load_dataset("adult-mt"), np.random.default_rng(0)
    picks = rng.integers(len(data), size=rows)
    X, cells = encoded(data.features, Encoder().fit(data.features))[picks], data.cells.take(picks)
    X[:, 0] += rng.normal(0, 0.1, rows)
    taken = seconds(partial(FairSVC("mt").fit, X, cells.labels, sensitive_features=cells.groups), 1)
    return taken, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def million() -> None:
    # A process of its own, forked from a small one, so that the peak is this fit's alone.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        (quarter, _), (whole, peak) = pool.map(fit_resampled, [250_000, 1_000_000])
    print_target("A million rows: peak memory, with the input", f"{peak:.2f} GB", "under 4 GB", peak < 4)
    measured = f"{whole / quarter:.1f}× ({whole:.0f} s, {quarter:.1f} s)"
    print_target("A million rows: time over a quarter of them", measured, "linear: at most 5×", whole <= 5 * quarter)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (compas, adult, million)}
    for name in sys.argv[1:] or parts:
        parts[name]()
