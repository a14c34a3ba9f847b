"""What each parameter of `FairSVC` may be."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pandas.api.types import is_float, is_integer, is_list_like

from evenodds._support.lookup import unknown
from evenodds.errors import InputError

_MOST_COMPONENTS = 5000


def listed(value: Any) -> list[Any]:
    return list(value) if is_list_like(value) else [value]


def _is_number(value: Any) -> bool:
    return (is_float(value) or is_integer(value)) and bool(np.isfinite(value))


def _is_positive(value: Any) -> bool:
    return _is_number(value) and value > 0


_CHOICES = {
    "constraint": ("auto", None, "mt", "eo", "both"),
    "kernel": ("rbf", "linear"),
    "solver": ("auto", "exact", "nystroem", "synthetic"),
}
# A test of one value, and the same in words.
_Allowed = tuple[Callable[[Any], bool | np.bool_], str]
_SEARCHABLE: dict[str, _Allowed] = {
    "C": (_is_positive, "a positive number"),
    "gamma": (lambda v: v in ("scale", "auto") or _is_positive(v), "'scale', 'auto' or a positive number"),
    "rho": (lambda v: _is_number(v) and 0 <= v <= 1, "a separation from 0 to 1"),
}
_SINGLE: dict[str, _Allowed] = {
    "epsilon": (lambda v: _is_number(v) and v >= 0, "a number, 0 or more"),
    "n_components": (
        lambda v: is_integer(v) and 1 <= v <= _MOST_COMPONENTS,
        f"a whole number from 1 to {_MOST_COMPONENTS:,}",
    ),
    "accuracy_slack": (lambda v: v is None or (_is_number(v) and 0 <= v < 1), "None, or from 0 to 1"),
    "folds": (lambda v: is_integer(v) and v >= 2, "a whole number, 2 or more"),
    "min_cell_rows": (lambda v: is_integer(v) and v >= 0, "a whole number, 0 or more"),
    "order": (lambda v: is_list_like(v) or v == "auto", "'auto' or a list of the groups"),
}


def check_parameters(parameters: dict[str, Any]) -> None:
    for name, choices in _CHOICES.items():
        if parameters[name] not in choices:
            raise unknown(name, parameters[name], choices)
    for name, (allowed, wanted) in _SEARCHABLE.items():
        values = listed(parameters[name])
        if not values or not all(map(allowed, values)):
            raise InputError(f"{name} is {parameters[name]!r}, but must be {wanted}, or a list of them.")
    for name, (allowed, wanted) in _SINGLE.items():
        if not allowed(parameters[name]):
            raise InputError(f"{name} is {parameters[name]!r}, but must be {wanted}.")
