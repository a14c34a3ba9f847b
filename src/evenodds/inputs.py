"""Checks on what callers of the Python API pass in."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenodds.arrays import Floats, Ints
from evenodds.errors import InputError
from evenodds.groups import Cells, Groups
from evenodds.metrics import Outcomes


def aligned(**inputs: Any) -> list[Any]:
    """The inputs, with their rows in one order.

    pandas inputs are matched by index to the first of them, and refused if their indexes hold different
    rows. Other inputs are taken by position, and None passes through.
    """
    inputs = {name: _countable(name, value) for name, value in inputs.items()}
    given = {name: value for name, value in inputs.items() if value is not None}
    lengths = {name: _length(name, value) for name, value in given.items()}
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
    codes, classes = _coded("y", y)
    if len(classes) != 2:
        found = "one class" if len(classes) == 1 else f"{len(classes):,} classes"
        raise InputError(f"Only binary classification is supported. y has {found}: {_shown(classes.tolist())}.")
    return codes, classes


def class_labels(y: Any) -> tuple[Ints, NDArray[Any]]:
    """`binary_labels` with the warning and the refusal that scikit-learn expects of a classifier's `fit`."""
    from sklearn.utils.validation import column_or_1d

    if np.ndim(y) == 2:
        y = column_or_1d(y, warn=True)
    if (values := np.asarray(y)).dtype.kind == "f" and len(found := pd.unique(values)) > 2 and (found % 1 > 0).any():
        raise InputError("y is continuous, and a classifier needs two classes. Compare it with a threshold.")
    return binary_labels(y)


def outcomes_of(y_true: Any, y_pred: Any, sensitive_features: Any, y_score: Any, favorable: Any) -> Outcomes:
    """Checked and aligned outcomes. With `favorable` None, the later label in sorted order is favourable."""
    y_true, y_pred, sensitive_features, y_score = aligned(
        y_true=y_true, y_pred=y_pred, sensitive_features=sensitive_features, y_score=y_score
    )
    (labels, true_values), (decisions, predicted_values) = _coded("y_true", y_true), _coded("y_pred", y_pred)
    if not len(labels):
        raise InputError("y_true has no rows, so there is nothing to measure.")
    if len(true_values) > 2:
        raise InputError(f"y_true must have two values, but has {len(true_values):,}: {_shown(true_values.tolist())}.")
    values = list(dict.fromkeys(true_values.tolist() + predicted_values.tolist()))
    if len(values) > 2 or len({isinstance(value, str) for value in values}) > 1:
        raise InputError(
            f"y_pred has {_shown(predicted_values.tolist())}, but y_true has {_shown(true_values.tolist())}. "
            "Give decisions in the labels' own two values, and scores as y_score."
        )
    if favorable is None:
        favorable = 1 if values == [0] else max(values)
    elif len(values) == 2 and favorable not in values:
        raise InputError(f"The favourable value {favorable!r} is not one of the labels: {_shown(values)}.")

    def favoured(codes: Ints, known: NDArray[Any]) -> Ints:
        return np.array([value == favorable for value in known.tolist()], dtype=np.int8)[codes]

    cells = Cells(Groups.of(sensitive_features), favoured(labels, true_values))
    return Outcomes(cells, favoured(decisions, predicted_values), None if y_score is None else _scores(y_score))


def _countable(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return _as_table(name, value)
    return np.asarray(value) if hasattr(value, "__array__") and not hasattr(value, "shape") else value


def _as_table(name: str, columns: dict[Any, Any]) -> Any:
    table = pd.DataFrame(
        dict(zip(columns, aligned(**{f"{name}[{key!r}]": columns[key] for key in columns}), strict=True))
    )
    return table if any(isinstance(column, pd.Series) for column in columns.values()) else Groups.of(table)


def _length(name: str, value: Any) -> int:
    if np.isscalar(value):
        raise InputError(f"{name} needs one value per row, not {value!r}. Pass the column itself.")
    return int(value.shape[0]) if hasattr(value, "shape") else len(value)


def _one_column(name: str, values: Any) -> Any:
    if np.ndim(values) == 2 and np.shape(values)[1] == 1:
        return np.asarray(values)[:, 0]
    if np.ndim(values) != 1:
        raise InputError(f"{name} must be one column, but its shape is {np.shape(values)}.")
    return values


def _coded(name: str, values: Any) -> tuple[Ints, NDArray[Any]]:
    column = pd.Series(_one_column(name, values), copy=False)
    if column.dtype == np.intp and column.min() == 0 and column.max() == 1:  # coded already
        return column.to_numpy(), np.arange(2)
    codes, classes = pd.factorize(column)
    if missing := int((codes < 0).sum()):
        raise InputError(f"{name} has {missing:,} missing values (NaN). Drop those rows or fill them in.")
    # Sorted by value even for a categorical column, as scikit-learn sorts `classes_`.
    places, ordered = pd.factorize(np.asarray(classes), sort=True)
    return places[codes], np.asarray(ordered)


def _scores(y_score: Any) -> Floats:
    column = pd.to_numeric(pd.Series(_one_column("y_score", y_score), copy=False), errors="coerce")
    scores = column.to_numpy(dtype=float, na_value=np.nan)
    if bad := int((~np.isfinite(scores)).sum()):
        raise InputError(f"y_score has {bad:,} values that are missing or not finite numbers. Drop those rows.")
    return scores


def _shown(values: list[Any]) -> str:
    return ", ".join(repr(value) for value in values[:5]) + (", ..." if len(values) > 5 else "")
