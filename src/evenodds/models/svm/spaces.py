"""The two ways to hold w: a coefficient per training row (exact kernel), or a coefficient per feature."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from evenodds._support.arrays import Floats, Ints, Matrix
from evenodds.models.svm.kernels import dense
from evenodds.models.svm.limits import Limits, multipliers

_BLOCK_CELLS = 2_000_000
_INTERCEPT_BEND = 1e-9  # keeps the step finite when no row is inside the hinge's corner


@dataclass(frozen=True, eq=False)
class Point:
    """Where the solver stands. `inside` are the rows in the hinge's corner, and `bends` the curvature of each."""

    w: Floats
    scores: Floats
    duals: Floats
    pull: Floats  # Space.pull(duals)
    inside: Ints
    bends: Floats

    @property
    def intercept_bend(self) -> float:
        return _INTERCEPT_BEND * (float(self.bends.sum() + np.abs(self.duals).sum()) or 1.0)


class Space(ABC):
    """Training rows as a matrix whose product with w's coefficients is their scores."""

    def __init__(self, matrix: Matrix, tolerance: float) -> None:
        self.matrix = matrix
        self.size: int = matrix.shape[1]
        self.tolerance = tolerance

    def scores(self, w: Floats) -> Floats:
        if not w.any():
            return np.zeros(self.matrix.shape[0])
        return np.asarray(self.matrix @ w.astype(self.matrix.dtype), dtype=float)

    def pull(self, duals: Floats) -> Floats:
        """`duals @ matrix`, reading only the rows that count."""
        duals = duals.astype(self.matrix.dtype)
        if np.count_nonzero(duals) > len(duals) / 3:
            return np.asarray(duals @ self.matrix, dtype=float)
        return dense(sparse.csr_array(duals[None]) @ self.matrix).ravel().astype(float)

    @abstractmethod
    def inner(self, first: Floats, second: Floats, second_scores: Floats) -> float:
        """The inner product of two models."""

    @abstractmethod
    def means(self, shares: Matrix) -> tuple[Floats, Floats]:
        """`shares @ φ(X)`, as the `vectors` and `readouts` of `Limits`."""

    @abstractmethod
    def newton(self, at: Point, limits: Limits) -> tuple[Floats, float, Floats]:
        """The changes in w, intercept and scores that minimise the quadratic model within the limits."""

    @abstractmethod
    def leverages(self, rows: Ints, inside: Ints, bends: Floats) -> Floats:
        """How far a unit of dual coefficient moves a row's own score, once the inside rows have pushed back."""


class KernelSpace(Space):
    """w = Σ coefficient[i] φ(x_i), and the matrix is the kernel's."""

    def inner(self, first: Floats, second: Floats, second_scores: Floats) -> float:
        return float(first @ second_scores)

    def means(self, shares: Matrix) -> tuple[Floats, Floats]:
        return dense(shares), dense(shares @ self.matrix)

    def newton(self, at: Point, limits: Limits) -> tuple[Floats, float, Floats]:
        # The new w is duals + λ @ vectors + a correction on the inside rows, which is linear in λ.
        readouts = limits.readouts[:, at.inside]
        sides = np.column_stack([np.ones(len(at.inside)), (at.scores - at.pull)[at.inside], -readouts.T])
        solved = self._solve(at.inside, at.bends, sides)
        totals = solved.sum(0)
        totals[1] += at.duals.sum()
        db = totals[1:] / (totals[0] + at.intercept_bend)
        corrections = solved[:, 1:] - np.outer(solved[:, 0], db)
        effects = readouts @ corrections
        forces = multipliers(limits.gram + effects[:, 1:], limits.shortfall(at.duals) - effects[:, 0])
        mix = np.r_[1, forces]
        correction = np.zeros(self.size)
        correction[at.inside] = corrections @ mix
        w = at.duals + correction + forces @ limits.vectors
        scores = at.pull + self.pull(correction) + forces @ limits.readouts
        return w - at.w, float(db @ mix), scores - at.scores

    def leverages(self, rows: Ints, inside: Ints, bends: Floats) -> Floats:
        cross = self.matrix[np.ix_(inside, rows)]
        return np.asarray(self.matrix.diagonal()[rows] - (cross * self._solve(inside, bends, cross)).sum(0))

    def _solve(self, inside: Ints, bends: Floats, sides: Floats) -> Floats:
        system = self.matrix[np.ix_(inside, inside)]
        system[np.diag_indices_from(system)] += 1 / bends
        return _solve_positive(system, sides, 1e-11)


class FeatureSpace(Space):
    """w has a coefficient per column of the matrix."""

    def inner(self, first: Floats, second: Floats, second_scores: Floats) -> float:
        return float(first @ second)

    def means(self, shares: Matrix) -> tuple[Floats, Floats]:
        # In blocks, because the product makes a double-precision copy of single-precision rows.
        shares, means = sparse.csc_array(shares), np.zeros((shares.shape[0], self.size))
        for rows in self._blocks(self.matrix.shape[0]):
            means += dense(shares[:, rows] @ self.matrix[rows])
        return means, means

    def newton(self, at: Point, limits: Limits) -> tuple[Floats, float, Floats]:
        # Measuring the rows from their weighted middle takes the intercept out of the system.
        total = at.bends.sum() + at.intercept_bend
        bends = np.zeros(len(at.duals))
        bends[at.inside] = at.bends
        middle = self.pull(bends / total)
        sides = np.column_stack([at.pull - at.w - at.duals.sum() * middle, limits.vectors.T])
        solved = self._solve(at.inside, at.bends, middle, sides)
        effects = limits.readouts @ solved
        dw = solved @ np.r_[1, multipliers(effects[:, 1:], limits.shortfall(at.w) - effects[:, 0])]
        dw = limits.nearest(at.w + dw) - at.w
        return dw, float(at.duals.sum() / total - middle @ dw), self.scores(dw)

    def leverages(self, rows: Ints, inside: Ints, bends: Floats) -> Floats:
        part = dense(self.matrix[rows]).T
        return np.asarray((part * self._solve(inside, bends, np.zeros(self.size), part)).sum(0))

    def _solve(self, inside: Ints, bends: Floats, middle: Floats, sides: Floats) -> Floats:
        system = np.eye(self.size)
        roots = np.sqrt(bends).astype(self.matrix.dtype)
        for rows in self._blocks(len(inside)):
            part = dense(self.matrix[inside[rows]])
            part -= middle.astype(part.dtype)
            part *= roots[rows, None]
            system += part.T @ part
        return _solve_positive(system, sides, 100 * float(np.finfo(self.matrix.dtype).eps))

    def _blocks(self, count: int) -> list[slice]:
        step = max(_BLOCK_CELLS // self.size, 4096)
        return [slice(start, start + step) for start in range(0, count, step)]


class WideSpace(FeatureSpace):
    """Sparse features, too many for a matrix of their products: Newton steps by conjugate gradients."""

    def leverages(self, rows: Ints, inside: Ints, bends: Floats) -> Floats:
        return np.asarray(self.matrix[rows].power(2) @ (1 / self._diagonal(inside, bends)))

    def _solve(self, inside: Ints, bends: Floats, middle: Floats, sides: Floats) -> Floats:
        part = self.matrix[inside]

        def times(vector: Floats) -> Floats:
            forces = bends * (part @ vector - middle @ vector)
            return np.asarray(vector + forces @ part - forces.sum() * middle)

        system = LinearOperator((self.size, self.size), times, dtype=float)
        guess = sparse.diags_array(1 / self._diagonal(inside, bends))
        return np.column_stack([cg(system, side, rtol=1e-6, maxiter=2000, M=guess)[0] for side in sides.T])

    def _diagonal(self, inside: Ints, bends: Floats) -> Floats:
        return np.asarray(1 + bends @ self.matrix[inside].power(2))


def _solve_positive(system: Floats, sides: Floats, damping: float) -> Floats:
    # Damping outweighs the rounding in the system. It shortens a step and does not move the optimum.
    system[np.diag_indices_from(system)] *= 1 + damping
    factor = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(linalg.cho_solve(factor, sides, check_finite=False))
