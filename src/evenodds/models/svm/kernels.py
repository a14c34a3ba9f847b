"""The RBF kernel, computed a block of rows at a time."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from evenodds._support.arrays import Floats, Matrix

_BLOCK_ROWS = 512
_WIDEST_DENSE = 200  # up to here a dense product beats a sparse one, even on one-hot columns
_MOST_DENSE_CELLS = 20_000_000


def dense(matrix: Matrix) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def rbf_blocks(X: Matrix, centers: Matrix, gamma: float) -> Iterator[tuple[slice, Floats]]:
    """exp(−γ‖x − c‖²) for every row x and center c, as (rows, block) pairs."""
    if np.prod(centers.shape) <= _MOST_DENSE_CELLS:
        centers = dense(centers)
    stays_sparse = sparse.issparse(centers) or (sparse.issparse(X) and X.shape[1] > _WIDEST_DENSE)
    if not stays_sparse:
        # Distances come from products, which lose their digits far from the origin.
        origin = centers.mean(0)
        centers = centers - origin
    # −γ‖x − c‖² = x · 2γc − γ‖c‖² − γ‖x‖²
    scaled = 2 * gamma * centers.T
    scaled = scaled.tocsr() if sparse.issparse(scaled) else np.ascontiguousarray(scaled)
    center_terms = gamma * row_norms(centers, squared=True)
    for start in range(0, X.shape[0], _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        part = X[rows] if stays_sparse else dense(X[rows]) - origin
        block = dense(part @ scaled)
        block -= center_terms
        block -= gamma * row_norms(part, squared=True)[:, None]
        # The floor keeps denormal numbers, which are slow, out of every later product.
        yield rows, np.exp(np.clip(block, -40, 0, out=block), out=block)


def rbf(X: Matrix, centers: Matrix, gamma: float) -> Floats:
    matrix = np.empty((X.shape[0], centers.shape[0]))
    for rows, block in rbf_blocks(X, centers, gamma):
        matrix[rows] = block
    return matrix


def scale_gamma(X: Matrix, weights: Floats) -> float:
    """1 / (columns × variance of all entries), with a row of weight 2 counted twice."""
    shares = weights / weights.sum() / X.shape[1]
    mean = float((shares @ X).sum())
    variance = float(shares @ row_norms(X, squared=True)) - mean**2
    return 1 / (X.shape[1] * variance) if variance > 1e-14 * mean**2 else 1.0
