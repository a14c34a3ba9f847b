"""A linear rule on top of a model's scores, trained until every group's error rates agree."""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.special import expit
from sklearn.tree import DecisionTreeClassifier

from evenodds._support.arrays import Floats, Ints, Matrix, ratio
from evenodds.core.groups import Cells
from evenodds.models.newton import solve

PENALTY = 25.0  # accuracy given up per unit of a cell's squared distance from the common rate
SOFTNESS = (0.3, 0.15)  # the width of a softened decision, in standard deviations of the log odds
_STEPS = 15
_HALF_TRUSTED = 50  # a cell of this many rows counts for half
_MOST_NOISE = 0.02  # in Σ trust / rows, over the cells
_HALF_MODELLED = 3000  # with this many rows of its rarer label, a group's labels count as much as their chances
# How far, in log odds, a coefficient is expected to lie from zero.
_CORRECTION_SPREAD, _COLUMN_SPREAD, _GROUP_SPREAD, _SLOPE_SPREAD, _FREE = 0.15, 0.6, 0.2, 0.1, 10.0
_MOST_COLUMNS = 300
_FEWEST_FILLED = 10
_READ_ROWS, _READABLE = 200, 0.99

_Parts: TypeAlias = list[tuple[Matrix, float]]  # blocks of columns, each with its coefficients' spread


class Equalizer:
    """Log odds that are linear in a matrix's columns and in a base model's log odds, with equalized odds at zero.

    The matrix is dense or CSR, with standardised numbers. The scores must come from a model that did not train on
    these rows. The weights set what an error costs in each cell.
    """

    def fit(self, matrix: Matrix, cells: Cells, scores: Floats, weights: Floats | None = None) -> Self:
        weights = np.ones(len(cells)) if weights is None else weights / weights.mean()
        # A column that few rows fill could only memorise them.
        filled = np.asarray((matrix != 0).sum(0)).ravel()
        commonest = np.argsort(-filled, kind="stable")[:_MOST_COLUMNS]
        self.columns = np.sort(commonest[filled[commonest] >= _FEWEST_FILLED])
        columns = matrix[:, self.columns]
        self.start = _logistic([(columns, _CORRECTION_SPREAD), (scores[:, None], _FREE)], cells.labels, weights)
        self.reader = _group_reader(columns, cells)
        odds = self._starting_odds(columns, scores)
        self.center, self.spread = float(odds.mean()), float(odds.std()) + 1e-6
        X, spreads = _scaled(self._design(columns, odds))
        point = _Problem.of(X, odds, cells, weights).solve()
        self.coefficients = spreads * point
        signed = (odds + X @ point) * (1 - 2 * cells.labels)
        # Scaling moves no decision, and keeps the probabilities from being surer than the rule is right.
        self.scale = optimize.minimize_scalar(
            lambda scale: weights @ np.logaddexp(0, scale * signed), bounds=(0.05, 2), options={"xatol": 0.01}
        ).x
        return self

    def log_odds(self, matrix: Matrix, scores: Floats) -> Floats:
        """Above zero for the favourable decision."""
        columns = matrix[:, self.columns]
        final, done = self._starting_odds(columns, scores), 0
        for part, _ in self._design(columns, final):
            final = final + part @ self.coefficients[done : (done := done + part.shape[1])]
        return np.asarray(self.scale * final)

    def _starting_odds(self, columns: Matrix, scores: Floats) -> Floats:
        return np.asarray(columns @ self.start[:-2] + self.start[-2] * scores + self.start[-1])

    def _design(self, columns: Matrix, odds: Floats) -> _Parts:
        parts = [(columns, _COLUMN_SPREAD), (np.column_stack([odds, np.ones(len(odds))]), _FREE)]
        if self.reader is not None:
            groups, slopes = self.reader.predict(_for_tree(columns)), (odds - self.center) / self.spread
            parts.append((_per_group(groups, self.reader.classes_.max() + 1, 1, slopes), _GROUP_SPREAD))
        return parts


@dataclass(frozen=True, eq=False)
class _Problem:
    """Expected cost + PENALTY × Σ trust × (a cell's rate − the common rate)², of softened decisions."""

    X: Matrix
    odds: Floats
    costs: Floats  # what a favourable decision for each row adds to the error rate
    shares: Matrix  # times the decisions, the rate of each cell
    trust: Floats

    @classmethod
    def of(cls, X: Matrix, odds: Floats, cells: Cells, weights: Floats) -> Self:
        groups, counts, rows = cells.groups.codes, cells.counts, len(cells)
        chances = _chances(odds, cells)
        mean_weights = np.nan_to_num(ratio(np.bincount(cells.codes, weights, counts.size).reshape(-1, 2), counts))
        costs = (mean_weights[groups, 0] * (1 - chances) - mean_weights[groups, 1] * chances) / rows
        # A small cell's rate is mostly luck. Counting all of the group's rows, each by its chance of having that
        # label, is far steadier. As the group grows its own labels take over, so a poor model cannot bias the rate.
        modelled = (_HALF_MODELLED / (_HALF_MODELLED + counts.min(1)))[groups]
        positive = modelled * chances + (1 - modelled) * cells.labels
        totals = np.bincount(groups, 1 - positive)[groups], np.bincount(groups, positive)[groups]
        shares = _per_group(groups, len(counts), (1 - positive) / totals[0], positive / totals[1]).T
        return cls(X, odds, costs, shares, _trust(counts))

    def solve(self) -> Floats:
        """The coefficients to add to the starting odds."""
        rows, width = self.X.shape
        curvature = expit(self.odds) * expit(-self.odds) + 0.02
        gram = self.X.T @ (sparse.diags_array(curvature) @ self.X)
        # In these coordinates the problem is nearly round, so a few steps are enough.
        root = linalg.cholesky((gram + np.diag(1 + 1e-11 * gram.diagonal())) / rows)

        def objective(place: Floats, softness: float) -> tuple[float, Floats]:
            value, gradient = self.evaluate(linalg.solve_triangular(root, place, check_finite=False), softness)
            return value, linalg.solve_triangular(root, gradient, trans="T", check_finite=False)

        place = np.zeros(width)
        for softness in SOFTNESS:
            options = {"maxiter": _STEPS, "ftol": 1e-7}
            place = optimize.minimize(objective, place, (softness,), "L-BFGS-B", jac=True, options=options).x
        return np.asarray(linalg.solve_triangular(root, place))

    def evaluate(self, point: Floats, softness: float) -> tuple[float, Floats]:
        """The objective and its gradient."""
        z, rows = self.odds + self.X @ point, len(self.odds)
        centred = z - z.mean()
        spread, wanted = np.sqrt(centred @ centred / rows + 1e-12), np.sqrt(self.odds.var() + 1e-12)
        decisions = 0.5 + 0.5 * np.tanh(z / (2 * softness * spread))
        rates = (self.shares @ decisions).reshape(-1, 2)
        gaps = rates - (self.trust * rates).sum(0) / self.trust.sum(0)
        # Decisions ignore the scale of z, so the last term holds it still for the sake of the ridge.
        value = self.costs @ decisions + PENALTY * (self.trust * gaps**2).sum() + point @ point / (2 * rows)
        value += (spread / wanted - 1) ** 2 / 2
        slopes = self.costs + self.shares.T @ (2 * PENALTY * self.trust * gaps).ravel()
        slopes *= decisions * (1 - decisions) / (softness * spread)
        slopes += ((spread / wanted - 1) / wanted - slopes @ z / spread) * centred / (rows * spread)
        return float(value), self.X.T @ slopes + point / rows


def _trust(counts: Ints) -> Floats:
    """How much each cell's distance from the common rate counts.

    One answer for everyone has no noise, so the noise of many small cells would press the rule towards it.
    Cells are trusted less, the smallest most of all, until their noise together is slight.
    """
    half = float(_HALF_TRUSTED)
    while (1 / (counts[counts > 0] + half)).sum() > _MOST_NOISE:
        half *= 1.1
    return np.asarray(counts / (counts + half))


def _chances(odds: Floats, cells: Cells) -> Floats:
    """Each row's chance of the label 1, given its group too. Only training uses these."""
    centred = odds - odds.mean()
    by_group = _per_group(cells.groups.codes, len(cells.counts), 1, _SLOPE_SPREAD * centred)
    fitted = _logistic([(by_group, 1.0), (centred[:, None], _FREE)], cells.labels, None)
    return np.asarray(np.clip(expit(by_group @ fitted[:-2] + fitted[-2] * centred + fitted[-1]), 1e-9, 1 - 1e-9))


def _logistic(parts: _Parts, labels: Ints, weights: Floats | None) -> Floats:
    """The coefficients of the parts' columns, then the intercept."""
    X, spreads = _scaled(parts)
    return np.asarray(solve(X, labels, weights, 0.01)[0] * np.append(spreads, 1))


def _group_reader(columns: Matrix, cells: Cells) -> DecisionTreeClassifier | None:
    """A small tree that reads each row's group, if the columns state it. A withheld group is never guessed."""
    groups, sizes = cells.groups.codes, cells.counts.sum(1)
    if (present := np.count_nonzero(sizes)) < 2 or not columns.shape[1]:
        return None
    rows = np.flatnonzero(np.random.default_rng(0).random(len(groups)) * sizes[groups] < _READ_ROWS)
    sample = _for_tree(columns[rows])
    tree = DecisionTreeClassifier(max_leaf_nodes=2 * present, random_state=0).fit(sample, groups[rows])
    return tree if tree.score(sample, groups[rows]) >= _READABLE else None


def _for_tree(columns: Matrix) -> Matrix:
    if not sparse.issparse(columns):
        return np.clip(columns, -1e30, 1e30)  # trees work in single precision
    parts = np.clip(columns.data, -1e30, 1e30), columns.indices.astype(np.int32), columns.indptr.astype(np.int32)
    return sparse.csr_array(parts, shape=columns.shape)


def _per_group(groups: Ints, count: int, first: Floats | float, second: Floats) -> Matrix:
    """Two columns for each group, which hold `first` and `second` in its own rows and 0 elsewhere."""
    values, places = np.column_stack(np.broadcast_arrays(first, second)).ravel(), (2 * groups[:, None] + [0, 1]).ravel()
    return sparse.csr_array((values, places, 2 * np.arange(len(groups) + 1)), shape=(len(groups), 2 * count))


def _scaled(parts: _Parts) -> tuple[Matrix, Floats]:
    """The parts side by side, each times its spread so that one ridge serves them all; and each column's spread."""
    spreads = np.concatenate([np.full(part.shape[1], spread) for part, spread in parts])
    blocks = [part * spread for part, spread in parts]
    if len(spreads) * blocks[0].shape[0] <= 3 * sum(block.size for block in blocks):
        return np.hstack([block.toarray() if sparse.issparse(block) else block for block in blocks]), spreads
    return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr"), spreads
