"""Linear constraints on a model's coefficients, and the small problem that enforces them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, optimize

from evenodds._support.arrays import Floats

_RIDGE = 1e-13  # opposite or repeated constraints make their matrix singular
_LONGEST = 1e6  # a w that must be longer than this is being fitted to rounding error


@dataclass(frozen=True, eq=False)
class Limits:
    """⟨w, u_k⟩ ≥ floors[k]. Row k of `vectors` holds u_k's coefficients, and `readouts @ w` the products."""

    vectors: Floats
    readouts: Floats
    floors: Floats

    @cached_property
    def gram(self) -> Floats:
        return self.readouts @ self.vectors.T

    def shortfall(self, w: Floats) -> Floats:
        return self.floors - self.readouts @ w

    def nearest(self, w: Floats) -> Floats:
        """The closest model to w that meets every constraint, if there is one."""
        return w + multipliers(self.gram, self.shortfall(w)) @ self.vectors

    @cached_property
    def feasible(self) -> bool:
        shortest = multipliers(self.gram, self.floors)
        reached = self.gram @ shortest
        return bool((self.floors - reached).max(initial=0) < 1e-6 and shortest @ reached < _LONGEST**2)


def multipliers(response: Floats, shortfall: Floats) -> Floats:
    """The λ ≥ 0 with `response @ λ ≥ shortfall`, equal wherever λ > 0. `response` is positive semidefinite."""
    if shortfall.max(initial=0) <= 0:
        return np.zeros(len(shortfall))
    scale = np.sqrt(np.maximum(np.diag(response), _LONGEST**-4))
    values, basis = linalg.eigh(response / scale / scale[:, None])
    roots = np.sqrt(np.maximum(values, _RIDGE))
    found, _ = optimize.nnls(roots[:, None] * basis.T, basis.T @ (shortfall / scale) / roots, maxiter=50 * len(scale))
    return np.asarray(found / scale)
