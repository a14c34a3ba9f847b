"""The paper's constraints on the groups' mean margins, and the choice of the groups' order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from evenodds._support.arrays import Bools, Floats, Ints, ratio
from evenodds._support.lookup import unknown
from evenodds.core.groups import Cells, Groups
from evenodds.errors import InputError
from evenodds.models.svm.limits import Limits
from evenodds.models.svm.rows import Rows
from evenodds.models.svm.solver import Solution, solve
from evenodds.models.svm.spaces import Space

MOST_GROUPS = 100
_LEAST_LEAD = 0.25
Order = tuple[int, ...]


@dataclass(frozen=True)
class Constraint:
    """What is asked of the groups. An `order` of None is chosen on the training rows."""

    separates: bool  # negatives, by ρ
    equalizes: bool  # positives, to within ε
    epsilon: float
    order: Order | None

    @property
    def labels(self) -> list[int]:
        return [label for label, needed in enumerate([self.separates, self.equalizes]) if needed]

    def check(self, cells: Cells, classes: Sequence[Any]) -> None:
        """Refuse groups whose mean margins do not exist."""
        if not self.labels:
            return
        groups = np.flatnonzero(cells.counts.any(1))
        if not 2 <= len(groups) <= MOST_GROUPS:
            raise InputError(
                f"A constraint compares from 2 to {MOST_GROUPS} groups, and the training rows have {len(groups):,}. "
                "Pass sensitive_features with that many, or set constraint=None."
            )
        for label in self.labels:
            if len(lacking := groups[cells.counts[groups, label] == 0]):
                kind = ("negatives", "positives")[label]
                raise InputError(
                    f"The group {cells.groups.names[lacking[0]]!r} has no {kind} (rows labelled {classes[label]!r}), "
                    f"and the constraint compares the groups' {kind}. Merge it with another group, or add rows."
                )


@dataclass(frozen=True, eq=False)
class Fit:
    solution: Solution
    order: Order | None


class FairProblem:
    """One weighting of the rows, solved for any C and ρ. Each solve starts from the last one like it."""

    def __init__(self, space: Space, rows: Rows, weights: Floats, constraint: Constraint) -> None:
        self.space, self.rows, self.weights, self.constraint = space, rows, weights, constraint
        self._merged = rows.merged(weights)
        cells = rows.cells
        totals = np.bincount(cells.codes, weights, cells.counts.size)
        self._groups = np.flatnonzero(totals.reshape(-1, 2).any(1))
        used = np.flatnonzero((weights > 0) & np.isin(cells.labels, constraint.labels))
        codes = cells.codes[used]
        # One row of shares for each cell of a group that has rows: its product with scores is the cell's mean.
        places = 2 * np.searchsorted(self._groups, codes // 2) + codes % 2
        shape = (2 * len(self._groups) if constraint.labels else 0, len(rows.signs))
        self._shares = sparse.csr_array((weights[used] / totals[codes], (places, rows.places[used])), shape)
        self._means = space.means(self._shares)
        self._last: dict[Order | None, tuple[float, Solution]] = {}

    def fit(self, C: float, rho: float) -> Fit:
        loose = self._loose(C)
        if not self.constraint.separates:
            return Fit(loose, None)
        fits = []
        for order in [self.constraint.order] if self.constraint.order else self._orders(loose):
            limits = self._limits(order, rho)
            if not limits.feasible:
                continue
            if limits.shortfall(loose.w).max() <= 1e-9:
                fits.append(Fit(loose, order))
            else:
                same_cost = order in self._last and self._last[order][0] == C
                fits.append(Fit(self._solve(C, order, limits, self._last[order][1] if same_cost else loose), order))
        if not fits:
            raise self._infeasible(rho)
        reference = self._balanced_accuracy(loose)

        def rank(fit: Fit) -> tuple[bool, float, float]:
            gap = float(np.ptp(self._false_positive_rates(fit.solution)))
            return collapsed(self._balanced_accuracy(fit.solution), reference), gap, fit.solution.objective

        return min(fits, key=rank)

    def _loose(self, C: float) -> Solution:
        """The solution without the separation."""
        last_cost, last = self._last.get(None, (None, None))
        return last if last and last_cost == C else self._solve(C, None, self._limits(None, 0), last)

    def _solve(self, C: float, order: Order | None, limits: Limits, start: Solution | None) -> Solution:
        solution = solve(self.space, self.rows.signs, C * self._merged, limits, start)
        self._last[order] = C, solution
        return solution

    def _orders(self, loose: Solution) -> list[Order]:
        """Lifting the lowest false positive rates; leaving the groups as they lie; and the first, reversed."""
        means = (self._shares @ loose.scores)[::2]
        lifting = np.lexsort([means, self._false_positive_rates(loose)])
        orders = [lifting, np.argsort(-means, kind="stable"), lifting[::-1]]
        return list(dict.fromkeys(tuple(self._groups[order].tolist()) for order in orders))

    def _false_positive_rates(self, solution: Solution) -> Floats:
        return np.asarray(self._shares @ (solution.margins > 0))[::2]

    def _balanced_accuracy(self, solution: Solution) -> float:
        return balanced_accuracy(self.rows.signs > 0, self._merged, solution.margins > 0)

    def _limits(self, order: Order | None, rho: float) -> Limits:
        """Each group's negatives ρ/(k − 1) above the next's, and its positives within ε/2 of the groups' mean."""
        cells = np.eye(self._shares.shape[0])
        contrasts, floors = [cells[:0]], []
        if order:
            negatives = cells[2 * np.searchsorted(self._groups, order)]
            contrasts.append(negatives[:-1] - negatives[1:])
            floors += [rho / (len(order) - 1)] * (len(order) - 1)
        if self.constraint.equalizes:
            offsets = 2 * (cells[1::2] - cells[1::2].mean(0))
            contrasts.append(np.unique(np.vstack([offsets, -offsets]), axis=0))
            floors += [-self.constraint.epsilon] * len(contrasts[-1])
        contrast = np.vstack(contrasts)
        return Limits(_contrasted(contrast, self._means[0]), _contrasted(contrast, self._means[1]), np.array(floors))

    def _infeasible(self, rho: float) -> InputError:
        names = ", ".join(repr(self.rows.cells.groups.names[group]) for group in self._groups[:6])
        cause = "have the same mean features, or too few features tell them apart in order"
        remedy = "Add features, or set rho=0"
        if self.constraint.equalizes:
            cause += f", with their positives held within epsilon={self.constraint.epsilon:g}"
            remedy = "Raise epsilon, lower rho, or add features"
        return InputError(f"rho={rho:g} is infeasible: the negatives of the groups {names} {cause}. {remedy}.")


def _contrasted(contrast: Floats, means: Floats) -> Floats:
    """Differences of means. One that is only rounding error is zero, or it would constrain a random direction."""
    differences = contrast @ means
    return np.where(np.abs(differences) > 1e-13 * (np.abs(contrast) @ np.abs(means)), differences, 0)


def collapsed(balanced: float, reference: float) -> bool:
    """Whether a model has lost most of the reference's lead over chance. One decision for all has a DFPR of zero."""
    return balanced - 0.5 < _LEAST_LEAD * (reference - 0.5)


def balanced_accuracy(positive: Bools, weights: Floats, selected: Bools) -> float:
    return float(np.mean(np.bincount(positive, weights * (selected == positive)) / np.bincount(positive, weights)))


def dfpr(cells: Cells, weights: Floats, selected: Bools) -> float:
    """The highest group's weighted false positive rate minus the lowest's, among groups that have negatives."""
    hits, totals = (
        np.bincount(cells.codes, values, cells.counts.size)[::2] for values in (weights * selected, weights)
    )
    rates = ratio(hits, totals)
    return float(np.nanmax(rates) - np.nanmin(rates))


def read_order(order: Sequence[Any], cells: Cells) -> Order:
    """Groups given by name (`sex=Female`), by value (`Female`) or as tuples of values."""
    groups = cells.groups
    present: Ints = np.flatnonzero(cells.counts.any(1))
    codes = []
    for entry in order:
        level = Groups.of([tuple(entry) if isinstance(entry, list) else entry]).levels[0]
        found = [
            group for group in present.tolist() if groups.levels[group] == level or (groups.names[group],) == level
        ]
        if not found:
            raise unknown("group in order", entry, [groups.names[group] for group in present])
        codes.append(found[0])
    if sorted(codes) != present.tolist():
        names = ", ".join(repr(groups.names[group]) for group in present)
        raise InputError(f"order is {list(order)!r}, but must list each group once: {names}.")
    return tuple(codes)
