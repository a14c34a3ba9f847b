"""The arguments of `FairClassifier`, in the forms that training takes."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from evenodds.core.groups import Groups
from evenodds.errors import InputError

_MOST_DENSIFIED = 200_000_000


def named_as_inputs(groups: Groups, table: pd.DataFrame) -> Groups:
    """Arrays have no names. An attribute that is, value for value, one of the inputs takes that input's name."""
    names = list(groups.attributes)
    for position, attribute in enumerate(map(groups.alone, groups.attributes)):
        for name, column in table.items():
            if name not in names and _has_the_values_of(column, attribute):
                names[position] = str(name)
    return Groups(groups.codes, tuple(names), groups.levels)


def _has_the_values_of(column: pd.Series, attribute: Groups) -> bool:
    # The first rows rule out nearly every column, at no cost.
    if any(part.nunique() > len(attribute.levels) for part in (column.iloc[:100], column)):
        return False
    own = Groups.of(column)
    return own.levels == attribute.levels and np.array_equal(own.codes, attribute.codes)


def as_table(X: Any, fewest_rows: int = 1) -> Any:
    """A DataFrame as it is, and anything else as a two-dimensional array."""
    if isinstance(X, pd.DataFrame):
        if not X.shape[1] or len(X) < fewest_rows:
            raise InputError(f"X is empty: its shape is {X.shape}.")
        return X
    if sparse.issparse(X):
        if np.prod(X.shape, dtype=float) > _MOST_DENSIFIED:
            raise InputError(
                f"X is sparse with shape {X.shape}, and the limit is {_MOST_DENSIFIED:,} values. "
                "Pass the table before one-hot encoding: FairClassifier encodes categories itself."
            )
        X = X.toarray()
    mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"  # NumPy would turn the numbers to text
    return check_array(
        np.array(X, dtype=object) if mixed else X, dtype=None, ensure_all_finite=False, ensure_min_samples=fewest_rows
    )


def as_frame(X: Any) -> pd.DataFrame:
    return pd.DataFrame(X, copy=False).infer_objects().rename(columns=str)
