"""Linear inequality constraints on w, and the small problem that finds their Lagrange multipliers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, optimize

from evenodds._support.arrays import Floats

_RIDGE = 1e-13  # opposite or repeated constraints make their matrix singular
_LONGEST = 1e6  # a w that must be longer than this is being fitted to rounding error


@dataclass(frozen=True, eq=False)
class Inequalities:
    """⟨w, u_k⟩ ≥ bounds[k], which in coefficients is `matrix @ w ≥ bounds`. Row k of `normals` is u_k's coefficients.

    The two arrays are equal for features. For a kernel K, `matrix` is `normals @ K`.
    """

    normals: Floats
    matrix: Floats
    bounds: Floats

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(np.empty((0, size)), np.empty((0, size)), np.empty(0))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.vstack([part.normals for part in parts]),
            np.vstack([part.matrix for part in parts]),
            np.concatenate([part.bounds for part in parts]),
        )

    @cached_property
    def gram(self) -> Floats:
        """⟨u_j, u_k⟩ for every pair of constraints."""
        return self.matrix @ self.normals.T

    def violation(self, w: Floats) -> Floats:
        """How far w falls short of each bound. It is negative where there is room."""
        return self.bounds - self.matrix @ w

    def project(self, w: Floats) -> Floats:
        """The closest point to w that meets every constraint, if there is one."""
        return w + find_multipliers(self.gram, self.violation(w)) @ self.normals

    @cached_property
    def feasible(self) -> bool:
        """Whether the projection of zero meets the constraints, at a reasonable length."""
        multipliers = find_multipliers(self.gram, self.bounds)
        products = self.gram @ multipliers
        worst_violation = (self.bounds - products).max(initial=0)
        squared_length = multipliers @ products
        return bool(worst_violation < 1e-6 and squared_length < _LONGEST**2)


def find_multipliers(gram: Floats, violation: Floats) -> Floats:
    """The λ ≥ 0 that minimises ½ λᵀ gram λ − violation · λ. Then `gram @ λ ≥ violation`, equal wherever λ > 0."""
    if violation.max(initial=0) <= 0:
        return np.zeros(len(violation))
    # With gram = RᵀR, this is the non-negative least squares problem ‖R λ − R⁻ᵀ violation‖².
    scale = np.sqrt(np.maximum(np.diag(gram), _LONGEST**-4))
    eigenvalues, eigenvectors = linalg.eigh(gram / scale / scale[:, None])
    roots = np.sqrt(np.maximum(eigenvalues, _RIDGE))
    factor = roots[:, None] * eigenvectors.T
    target = eigenvectors.T @ (violation / scale) / roots
    scaled_multipliers, _ = optimize.nnls(factor, target, maxiter=50 * len(scale))
    return np.asarray(scaled_multipliers / scale)
