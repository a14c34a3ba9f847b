"""Cross-validation of C, γ and ρ. A fold is a weighting of the rows, so all fits at one γ share one kernel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evenodds._support.arrays import Bools, Ints
from evenodds.core.groups import Cells
from evenodds.errors import InputError
from evenodds.models.svm.bases import Basis
from evenodds.models.svm.fairness import Constraint, FairProblem, balanced_accuracy, collapsed, dfpr
from evenodds.models.svm.rows import Rows


@dataclass(frozen=True)
class Trial:
    """Settings, and how their held-out decisions did over all folds together."""

    C: float
    gamma: float
    rho: float
    accuracy: float
    balanced_accuracy: float
    dfpr: float


def deal_folds(cells: Cells, count: int, rng: np.random.RandomState) -> Ints:
    """Each row's fold, stratified by cell. A cell's only row gets −1 and is never held out."""
    shuffled = rng.permutation(len(cells))
    folds = np.empty(len(cells), int)
    folds[shuffled[np.argsort(cells.codes[shuffled], kind="stable")]] = np.arange(len(cells)) % count
    folds[cells.counts.ravel()[cells.codes] == 1] = -1
    if len(np.unique(cells.labels[folds >= 0])) < 2:
        raise InputError(f"{len(cells):,} rows have too few of one class to cross-validate. Give one C, gamma and rho.")
    return folds


def search(
    basis_for: Callable[[float], Basis],
    rows: Rows,
    constraint: Constraint,
    folds: Ints,
    costs: list[float],
    gammas: list[float],
    rhos: list[float],
    slack: float | None,
) -> tuple[Trial, list[Trial]]:
    """The chosen trial and all trials: first C and γ at the smallest ρ, then ρ for the lowest DFPR.

    C and γ are the most accurate or, with a `slack`, those of lowest DFPR within that much of the best accuracy.
    """
    held, positive = folds >= 0, rows.cells.labels == 1

    def trials(gamma: float, settings: list[tuple[float, float]]) -> list[Trial]:
        space = basis_for(gamma).space
        selected: Bools = np.zeros((len(settings), len(folds)), bool)
        for fold in np.unique(folds[held]):
            out = folds == fold
            problem = FairProblem(space, rows, rows.weights * ~out, constraint)
            for decisions, (C, rho) in zip(selected, settings, strict=True):
                decisions[out] = problem.fit(C, rho).solution.margins[rows.places[out]] > 0
        weights = rows.weights * held
        return [
            Trial(
                C,
                gamma,
                rho,
                float(np.average(decisions == positive, weights=weights)),
                balanced_accuracy(positive, weights, decisions),
                dfpr(rows.cells, weights, decisions),
            )
            for (C, rho), decisions in zip(settings, selected, strict=True)
        ]

    tried = [trial for gamma in gammas for trial in trials(gamma, [(C, rhos[0]) for C in costs])]
    accurate = max(tried, key=lambda trial: trial.accuracy)
    best = accurate if slack is None else fairest(tried, accurate, slack)
    swept = trials(best.gamma, [(best.C, rho) for rho in rhos[1:]]) if len(rhos) > 1 else []
    return fairest([best, *swept], accurate, slack), tried + swept


def fairest(trials: list[Trial], accurate: Trial, slack: float | None) -> Trial:
    """The trial of lowest DFPR among those that have not collapsed and are within `slack` of the most accurate."""
    allowed = [
        trial
        for trial in trials
        if (slack is None or trial.accuracy >= accurate.accuracy - slack)
        and (trial is accurate or not collapsed(trial.balanced_accuracy, accurate.balanced_accuracy))
    ]
    return min(allowed, key=lambda trial: (trial.dfpr, -trial.accuracy))
