"""Checks on what callers of the Python API pass in."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenodds.arrays import Ints
from evenodds.errors import InputError


def aligned(**inputs: Any) -> list[Any]:
    """The inputs, with their rows in one order.

    pandas inputs are matched by index to the first of them, and refused if their indexes hold different
    rows. Other inputs are taken by position, and None passes through.
    """
    given = {name: value for name, value in inputs.items() if value is not None}
    lengths = {name: value.shape[0] if hasattr(value, "shape") else len(value) for name, value in given.items()}
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(f"The inputs have inconsistent numbers of samples: {sizes}.")
    indexed = {name: value for name, value in given.items() if isinstance(value, pd.Series | pd.DataFrame)}
    for name, value in indexed.items():
        first_name, first = next(iter(indexed.items()))
        if value.index.equals(first.index):
            continue
        same_rows = value.index.is_unique and first.index.is_unique and value.index.isin(first.index).all()
        # An input with no index could follow the order of either, so there is no safe way to pair it.
        if not same_rows or len(indexed) < len(given):
            raise InputError(
                f"The indexes of {first_name} and {name} disagree, so their rows cannot be paired. "
                "Give them the same index, or pass arrays to pair the rows by position."
            )
        inputs[name] = value.reindex(first.index)
    return list(inputs.values())


def binary_labels(y: Any) -> tuple[Ints, NDArray[Any]]:
    """Labels as 0 and 1, and the two values that they stand for, in sorted order."""
    if np.ndim(y) == 2 and np.shape(y)[1] == 1:
        y = np.asarray(y)[:, 0]
    if np.ndim(y) != 1:
        raise InputError(f"y must be one column of labels, but its shape is {np.shape(y)}.")
    codes, classes = pd.factorize(pd.Series(y), sort=True)
    if missing := int((codes < 0).sum()):
        raise InputError(f"y has {missing:,} missing values (NaN). Drop those rows or label them.")
    if len(classes) != 2:
        shown = ", ".join(repr(value) for value in classes[:5].tolist())
        found = "one class" if len(classes) == 1 else f"{len(classes):,} classes"
        raise InputError(f"Only binary classification is supported. y has {found}: {shown}.")
    return codes, np.asarray(classes)
