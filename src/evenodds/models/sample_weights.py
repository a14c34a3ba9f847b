"""The one check of the `sample_weight` that a model's `fit` is given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenodds._support.arrays import Floats, Ints
from evenodds.core.inputs import one_column
from evenodds.errors import InputError


def checked_weights(sample_weight: Any, labels: Ints, classes: NDArray[Any]) -> Floats:
    """One finite weight of 0 or more for each row, and some for each class. None gives ones."""
    if sample_weight is None:
        return np.ones(len(labels))
    weights = np.asarray(one_column("sample_weight", np.asarray(sample_weight)), dtype=float)
    if len(weights) != len(labels):
        raise InputError(f"sample_weight has {len(weights):,} values for {len(labels):,} rows. Give one for each row.")
    unusable = weights[~np.isfinite(weights) | (weights < 0)]
    if len(unusable):
        raise InputError(f"sample_weight has the value {unusable[0]:g}. Give each row a finite number, 0 or more.")
    for label, total in zip(classes.tolist(), np.bincount(labels, weights), strict=True):
        if total == 0:
            raise InputError(f"Every sample_weight of the class {label!r} is zero. Give weight to both classes.")
    return weights
