"""The solver behind `Logistic`: Newton's method, with L-BFGS corrections that let one Hessian serve several steps."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning

from evenodds._support.arrays import Floats, Ints, Matrix

_BLOCK_VALUES = 2**20  # rows are visited in blocks, so that the extra memory does not grow with them
_DENSE_BLOCK_VALUES = 2**16  # a block that is made dense should stay in the processor's cache
_MAX_HESSIAN_COLUMNS = 1000  # past this, forming and factoring the Hessian costs more than the steps that it saves
_SPARSE_WIDTH = 12  # a sparse product wins once there are this many columns per stored value in a row
_SAMPLING = 8
_MIN_SAMPLE = 1000
_HESSIAN_SAMPLE = 50_000  # a sample this large has nearly the Hessian of all rows, at a fraction of the cost
_ROUNDING = 1e-13


def row_blocks(X: Matrix, size: int) -> Iterator[tuple[slice, Matrix]]:
    """Runs of `size` rows that share X's memory."""
    if X.shape[0] <= size:
        yield slice(None), X
        return
    for start in range(0, X.shape[0], size):
        stop = min(start + size, X.shape[0])
        if sparse.issparse(X):
            stored, offsets = slice(X.indptr[start], X.indptr[stop]), X.indptr[start : stop + 1] - X.indptr[start]
            block = _filled(sparse.csr_array((stop - start, X.shape[1])), X.data[stored], X.indices[stored], offsets)
        else:
            block = X[start:stop]
        yield slice(start, stop), block


def margins(X: Matrix, coefficients: Floats) -> Floats:
    """X w + b, where `coefficients` is w followed by b."""
    scores = np.empty(X.shape[0])
    for rows, block in row_blocks(X, _block_rows(X)):
        scores[rows] = block @ coefficients[:-1] + coefficients[-1]
    return scores


def _filled(empty: Matrix, data: Floats, indices: Ints, indptr: Ints) -> Matrix:
    # SciPy's slicing, transposing and constructors all copy an array that is a small part of a larger one.
    empty.data, empty.indices, empty.indptr = data, indices, indptr
    return empty


def _transposed(X: Matrix) -> Matrix:
    return _filled(sparse.csc_array(X.shape[::-1]), X.data, X.indices, X.indptr) if sparse.issparse(X) else X.T


def _block_rows(X: Matrix) -> int:
    return max(1, int(_BLOCK_VALUES * X.shape[0] // max(X.size, 1)))


@dataclass(eq=False)
class _Problem:
    """Σ weight × log(1 + exp(sign × (x w + b))) + |w|² / 2, where a positive row's sign is −1."""

    X: Matrix
    signs: Floats
    weights: Floats

    def __post_init__(self) -> None:
        self._blocks = [(rows, block, _transposed(block)) for rows, block in row_blocks(self.X, _block_rows(self.X))]
        self._errors = np.empty(len(self.signs))  # the chance of the wrong label, at the last point evaluated

    def evaluate(self, point: Floats) -> tuple[float, Floats]:
        """The objective and its gradient."""
        value, gradient = point[:-1] @ point[:-1] / 2, np.append(point[:-1], 0)
        for rows, block, transposed in self._blocks:
            signs, weights = self.signs[rows], self.weights[rows]
            exponents = (block @ point[:-1] + point[-1]) * signs
            capped = np.minimum(exponents, 40)  # beyond which log(1 + exp(t)) is t in double precision
            odds = np.exp(capped)
            value += weights @ (np.log1p(odds) + (exponents - capped))
            self._errors[rows] = odds / (1 + odds)
            residuals = self._errors[rows] * weights * signs
            gradient[:-1] += transposed @ residuals
            gradient[-1] += residuals.sum()
        return float(value), gradient

    def inverse_hessian(self) -> Callable[[Floats], Floats]:
        """Multiplication by the inverse Hessian at the last point evaluated; by its diagonal's if X is too wide."""
        curvature = self.weights * self._errors * (1 - self._errors)
        total = curvature.sum() + _ROUNDING
        sums = sum(transposed @ curvature[rows] for rows, _, transposed in self._blocks)
        means = np.asarray(sums) / total
        # Eliminating the intercept centres the columns, which is what makes the diagonal a fair stand-in.
        if self.X.shape[1] > _MAX_HESSIAN_COLUMNS:
            squares = sum((block * block).T @ curvature[rows] for rows, block, _ in self._blocks)
            diagonal = np.maximum(squares - sums * means, 0) + 1
            divide: Callable[[Floats], Floats] = partial(np.multiply, 1 / diagonal)
        else:
            gram = self._gram(curvature)
            ridge = 1 + 1e-11 * gram.diagonal()  # keeps collinear columns of huge numbers positive definite
            factor = linalg.cho_factor(gram - np.outer(sums, means) + np.diag(ridge), check_finite=False)
            divide = partial(linalg.cho_solve, factor, check_finite=False)

        def apply(vector: Floats) -> Floats:
            slopes = divide(vector[:-1] - means * vector[-1])
            return np.append(slopes, vector[-1] / total - means @ slopes)

        return apply

    def _gram(self, curvature: Floats) -> Floats:
        height, width = self.X.shape
        gram, roots = np.zeros((width, width)), np.sqrt(curvature)
        stays_sparse = width * height > _SPARSE_WIDTH * self.X.size
        size = _block_rows(self.X) if stays_sparse else max(width, _DENSE_BLOCK_VALUES // width)
        for rows, block in row_blocks(self.X, size):
            if not sparse.issparse(block):
                scaled = block * roots[rows, None]
                gram += scaled.T @ scaled
                continue
            values = block.data * np.repeat(roots[rows], np.diff(block.indptr))
            scaled = sparse.csr_array((values, block.indices, block.indptr), shape=block.shape)
            if stays_sparse:
                gram += (scaled.T @ scaled).toarray()
            else:
                scaled = scaled.toarray()
                gram += scaled.T @ scaled
        return gram


def solve(
    X: Matrix, labels: Ints, weights: Floats | None = None, tol: float = 1e-8, max_iter: int = 1000
) -> tuple[Floats, int]:
    """The w and b, in one array, that minimise the weighted log loss plus |w|² / 2, and the steps taken.

    Both labels must occur. It stops once a full Newton step promises to lower that sum by less than `tol`.
    """
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    problem = _Problem(X, 1.0 - 2 * labels, np.ones(len(labels)) if weights is None else weights)
    point, steps = _minimise(problem, tol, max_iter)
    if steps > max_iter:
        message = f"Logistic regression did not converge in {max_iter} steps. Standardise X, or raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return point, min(steps, max_iter)


def _start(problem: _Problem, max_iter: int) -> tuple[Floats, _Problem]:
    """The rough optimum of a sample of the rows, which leaves few steps on all of them, and whose Hessian to use."""
    height, width = problem.X.shape
    if height // _SAMPLING >= max(_MIN_SAMPLE, 10 * width):
        rows = np.random.default_rng(0).integers(_SAMPLING, size=height // _SAMPLING)
        rows += np.arange(len(rows)) * _SAMPLING
        signs, weights = problem.signs[rows], problem.weights[rows]
        if weights[signs > 0].any() and weights[signs < 0].any():
            sample = _Problem(problem.X[rows], signs, weights)
            point = _minimise(sample, 1.0, max_iter)[0]
            sample.weights *= _SAMPLING
            return point, sample if len(rows) >= _HESSIAN_SAMPLE else problem
    positive, negative = problem.weights @ (problem.signs < 0), problem.weights @ (problem.signs > 0)
    return np.append(np.zeros(width), np.log(positive / negative)), problem


def _minimise(problem: _Problem, tol: float, max_iter: int) -> tuple[Floats, int]:
    point, curved = _start(problem, max_iter)
    value, gradient = problem.evaluate(point)
    inverse = curved.inverse_hessian()
    wide = problem.X.shape[1] > _MAX_HESSIAN_COLUMNS
    history: deque[tuple[Floats, Floats]] = deque(maxlen=20)
    promised, patience = np.inf, 2 if curved is problem else 12
    for steps in range(1, max_iter + 1):
        step = _direction(gradient, history, inverse)
        if -gradient @ step > promised / 10 and len(history) >= patience:
            # Progress has slowed, so the Hessian is out of date. A diagonal one never gives fast progress.
            inverse, patience = problem.inverse_hessian(), 2 * patience if wide else 2
            history.clear()
            step = _direction(gradient, history, inverse)
        promised = float(-gradient @ step)
        if promised < 2 * tol:
            return point + step, steps
        while True:
            new_value, new_gradient = problem.evaluate(point + step)
            if not new_value > value + 1e-4 * (gradient @ step) + _ROUNDING * value:
                break
            step /= 2
        if step @ (new_gradient - gradient) > 0:
            history.append((step, new_gradient - gradient))
        point, value, gradient = point + step, new_value, new_gradient
    return point, max_iter + 1


def _direction(gradient: Floats, history: deque[tuple[Floats, Floats]], inverse: Callable[[Floats], Floats]) -> Floats:
    """The two-loop recursion of L-BFGS, around `inverse` in place of a multiple of the identity."""
    step, shares = -gradient, []
    for move, change in reversed(history):
        shares.append((move @ step) / (move @ change))
        step = step - shares[-1] * change
    step = inverse(step)
    for (move, change), share in zip(history, reversed(shares), strict=True):
        step += (share - (change @ step) / (move @ change)) * move
    return step
