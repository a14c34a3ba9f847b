"""The head for a frozen trunk: ridge regression, which also gives exactly what it would say of a row left out."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import lapack

from evenodds.arrays import Floats, Ints
from evenodds.models.vision.progress import progress

MOST_ROWS = 5000  # solved at once: time grows as their square, so more rows are solved in parts and averaged
_PENALTIES = (0.125, 0.5, 2.0)
_COLUMNS = 4096


@dataclass(frozen=True, eq=False)
class Head:
    """Outputs that are linear in the square roots of the features. Roots tame the few very large activations."""

    coefficients: Floats  # (outputs, features)
    intercepts: Floats

    def outputs(self, features: Iterable[Floats]) -> Floats:
        # Row by row, since a matrix product's rounding depends on a row's place in the matrix.
        return np.array([self.coefficients @ np.sqrt(row, dtype=np.float32) for row in features]) + self.intercepts


def fit_head(
    read: Callable[[Ints], Iterable[Floats]], widths: Sequence[int], targets: Floats, weights: Floats, units: Ints
) -> tuple[Head, Ints, Floats]:
    """The head, some rows, and the outputs for each of those from a head fitted without its unit.

    `read` gives the features of rows, one at a time, made of blocks of these `widths`. Units are numbered at random.
    """
    count = min(-(-len(targets) // MOST_ROWS), units.max() + 1)
    heads: list[Head] = []
    with progress("Fitting the head", count) as show:
        for part in range(count):
            rows = np.flatnonzero(units % count == part)
            features = np.empty((len(rows), sum(widths)), np.float16)
            for place, row in enumerate(read(rows)):
                features[place] = row
            head, left_out = _solve(features, widths, targets[rows], weights[rows], units[rows])
            heads.append(head)
            show(part + 1)
    if count > 1:
        left_out = (left_out + (count - 1) * _mean(heads[:-1]).outputs(features)) / count
    return _mean(heads), rows, left_out


def _mean(heads: list[Head]) -> Head:
    return Head(np.mean([head.coefficients for head in heads], 0), np.mean([head.intercepts for head in heads], 0))


def _solve(
    features: Floats, widths: Sequence[int], targets: Floats, weights: Floats, units: Ints
) -> tuple[Head, Floats]:
    """Solved over rows, since there are far more features. Each block is centred, and scaled to count the same."""
    kernel = np.ones((len(features),) * 2, np.float32)  # the ones are the intercept
    means, scales = np.empty((2, features.shape[1]), np.float32)
    for start, end in pairwise(np.cumsum([0, *widths])):
        products = np.zeros_like(kernel)
        for columns in _slices(start, end):
            roots = np.sqrt(features[:, columns], dtype=np.float32)
            means[columns] = roots.mean(0)
            roots -= means[columns]
            products += roots @ roots.T
        scales[start:end] = scale = 1 / (len(widths) * max(products.diagonal().mean(), 1e-6))
        kernel += scale * products

    centre = targets.mean(0)
    solutions = [_penalised(kernel, penalty / weights, targets - centre, units) for penalty in _PENALTIES]
    duals, errors = min(solutions, key=lambda solution: weights @ solution[1][:, 0] ** 2)
    coefficients = np.empty((targets.shape[1], features.shape[1]), np.float32)
    for columns in _slices(0, features.shape[1]):
        roots = np.sqrt(features[:, columns], dtype=np.float32) - means[columns]
        coefficients[:, columns] = duals.T @ roots * scales[columns]
    return Head(coefficients, centre + duals.sum(0) - coefficients @ means), targets - errors


def _penalised(kernel: Floats, penalties: Floats, targets: Floats, units: Ints) -> tuple[Floats, Floats]:
    """α = A y for A = (K + diag(penalties))⁻¹, and the errors on each unit S when it is left out: A[S, S]⁻¹ α[S]."""
    system = kernel.copy()
    system[np.diag_indices_from(system)] += penalties
    # A = RᵀR, where R is the inverse of the Cholesky factor.
    root = lapack.strtri(lapack.spotrf(system.T, lower=True, overwrite_a=True)[0], lower=True, overwrite_c=True)[0]
    duals = root.T @ (root @ targets.astype(np.float32))
    errors = duals / np.einsum("ij,ij->j", root, root)[:, None]
    for unit in np.flatnonzero(np.bincount(units) > 1):
        rows = np.flatnonzero(units == unit)
        errors[rows] = np.linalg.solve(root[:, rows].T @ root[:, rows], duals[rows])
    return duals, errors


def _slices(start: int, end: int) -> list[slice]:
    return [slice(left, min(left + _COLUMNS, end)) for left in range(start, end, _COLUMNS)]
