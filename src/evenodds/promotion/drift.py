"""How far new rows have moved from the rows that a model was trained on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evenodds._support.arrays import Ints

# The usual reading of the population stability index: under 0.1 is no change, and over 0.2 a clear one.
CLEAR_SHIFT = 0.2
_FALSE_ALARMS = 0.01
_MOST_CATEGORIES = 30
_FEWEST_ROWS = 20  # a rarer value could point to a person, so it is counted under "other"


@dataclass(frozen=True)
class Shift:
    psi: float
    drifted: bool


def profile(column: "pd.Series[Any]") -> dict[str, Any]:
    """A column's histogram: deciles of a number, or the commonest categories, then "other" and "missing"."""
    bins: dict[str, Any]
    if pd.api.types.is_numeric_dtype(column):
        known = column.dropna().to_numpy(float)
        edges = np.quantile(known, np.linspace(0.1, 0.9, 9), method="lower") if len(known) else []
        bins = {"edges": np.unique(edges).tolist()}
    else:
        common = column.value_counts().head(_MOST_CATEGORIES)
        bins = {"categories": [str(value) for value in common[common >= _FEWEST_ROWS].index]}
    return {**bins, "counts": histogram(column, bins).tolist()}


def histogram(column: "pd.Series[Any]", bins: dict[str, Any]) -> Ints:
    if "edges" in bins:
        codes, size = np.searchsorted(bins["edges"], column.to_numpy(float, na_value=np.nan)), len(bins["edges"])
    else:
        size = len(bins["categories"])
        rows, values = pd.factorize(column, use_na_sentinel=False)
        codes = pd.Index(bins["categories"], dtype=object).get_indexer(pd.Index(values).astype(str))[rows] % (size + 1)
    return np.bincount(np.where(column.isna(), size + 1, codes), minlength=size + 2)


def shift(before: Ints, after: Ints, comparisons: int = 1) -> Shift:
    """The population stability index. It is drift if it is both clear and more than sampling noise would give."""
    from scipy.special import chdtrc

    counts = np.array([before, after])[:, (before + after) > 0]
    old, new = (counts + 0.5) / (counts + 0.5).sum(1, keepdims=True)
    psi = float(((new - old) * np.log(new / old)).sum())
    return Shift(
        psi, psi > CLEAR_SHIFT and bool(chdtrc(counts.shape[1] - 1, _chi_square(counts)) < _FALSE_ALARMS / comparisons)
    )


def rate_moved(before: tuple[int, int], after: tuple[int, int], by: float, comparisons: int = 1) -> bool:
    """Whether a rate, given as (selected, rows), changed by more than `by` and by more than noise."""
    from scipy.special import chdtrc

    if not (before[1] and after[1]) or abs(before[0] / before[1] - after[0] / after[1]) <= by:
        return False
    counts = np.array([[part, whole - part] for part, whole in (before, after)])
    return bool(chdtrc(1, _chi_square(counts)) < _FALSE_ALARMS / comparisons)


def _chi_square(counts: Ints) -> float:
    expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    return float(((counts - expected) ** 2 / expected).sum())
