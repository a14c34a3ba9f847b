"""Cross-validation of C, γ and ρ. A fold is a weighting of the rows, so all fits at one γ share one kernel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evenodds.core.folds import NEVER, Folds
from evenodds.core.groups import Cells
from evenodds.errors import InputError
from evenodds.models.svm.bases import Basis
from evenodds.models.svm.fairness import Constraint, FairProblem, balanced_accuracy, collapsed, dfpr
from evenodds.models.svm.rows import MergedRows


@dataclass(frozen=True)
class CVResult:
    """Settings, and how their held-out decisions did over all folds together."""

    C: float
    gamma: float
    rho: float
    accuracy: float
    balanced_accuracy: float
    dfpr: float


def deal_folds(cells: Cells, count: int, rng: np.random.RandomState) -> Folds:
    """A cell's only row is never held out, since a constraint needs it."""
    only_row = cells.per_row(cells.counts.astype(float)) == 1
    folds = Folds(np.where(only_row, NEVER, Folds.dealt(cells, None, count, rng).of_row))
    if len(np.unique(cells.labels[folds.held])) < 2:
        raise InputError(f"{len(cells):,} rows have too few of one class to cross-validate. Give one C, gamma and rho.")
    return folds


@dataclass(frozen=True, eq=False)
class Search:
    basis_for: Callable[[float], Basis]  # of a γ
    rows: MergedRows
    constraint: Constraint
    folds: Folds

    def run(
        self, costs: list[float], gammas: list[float], rhos: list[float], slack: float | None
    ) -> tuple[CVResult, list[CVResult]]:
        """The chosen result and all results: first C and γ at the smallest ρ, then ρ for the lowest DFPR.

        C and γ are the most accurate or, with a `slack`, those of lowest DFPR within that much of the best accuracy.
        """
        smallest_rho, *other_rhos = rhos
        results = []
        for gamma in gammas:
            results += self._cross_validate(gamma, [(C, smallest_rho) for C in costs])
        most_accurate = max(results, key=lambda result: result.accuracy)
        best = most_accurate if slack is None else fairest(results, most_accurate, slack)
        if other_rhos:
            swept = self._cross_validate(best.gamma, [(best.C, rho) for rho in other_rhos])
            best = fairest([best, *swept], most_accurate, slack)
            results += swept
        return best, results

    def _cross_validate(self, gamma: float, settings: list[tuple[float, float]]) -> list[CVResult]:
        """A result for each pair of C and ρ."""
        rows, space = self.rows, self.basis_for(gamma).space
        selected = {setting: np.zeros(len(rows.cells), bool) for setting in settings}
        for _, held in self.folds:
            weights = rows.weights.copy()
            weights[held] = 0
            problem = FairProblem(space, rows, weights, self.constraint)
            for C, rho in settings:
                margins = problem.fit(C, rho).solution.margins
                selected[C, rho][held] = margins[rows.places[held]] > 0

        positive, weights = rows.cells.labels == 1, np.where(self.folds.of_row == NEVER, 0, rows.weights)
        results = []
        for (C, rho), decisions in selected.items():
            accuracy = float(np.average(decisions == positive, weights=weights))
            balanced = balanced_accuracy(positive, weights, decisions)
            gap = dfpr(rows.cells, weights, decisions, self.constraint.groups)
            results.append(CVResult(C, gamma, rho, accuracy, balanced, gap))
        return results


def fairest(results: list[CVResult], most_accurate: CVResult, slack: float | None) -> CVResult:
    """The result of lowest DFPR among those that have not collapsed and are within `slack` of the most accurate."""

    def allowed(result: CVResult) -> bool:
        if slack is not None and result.accuracy < most_accurate.accuracy - slack:
            return False
        return result is most_accurate or not collapsed(result.balanced_accuracy, most_accurate.balanced_accuracy)

    return min(filter(allowed, results), key=lambda result: (result.dfpr, -result.accuracy))
