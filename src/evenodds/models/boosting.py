"""Histogram gradient boosting on coded fields."""

from typing import Any, Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

_SAMPLED = 200_000


class Boosting(HistGradientBoostingClassifier):
    """scikit-learn's histogram boosting, with the same parameters, that splits on categories natively."""

    input_form = "coded"
    # Fitting copies the rows four times over, and a few thousand leaves learn nothing more past this.
    most_rows = 1_000_000

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **validation: Any) -> Self:
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind == "f":
            X = self._within_bins(X)
        super().fit(X, y, sample_weight, **validation)
        return self

    def _within_bins(self, X: Any) -> Any:
        """X with at most `max_bins` values in each column.

        scikit-learn refuses more categories than that, and with sample weights it sorts a column of more numbers
        once per bin. New rows need no such step: its thresholds fall midway between the values kept here, and it
        reads a category that it has not seen as missing.
        """
        X = np.array(X, dtype=float, order="F")
        categorical = np.zeros(X.shape[1], dtype=bool)
        if not isinstance(self.categorical_features, str | None):
            categorical[self.categorical_features] = True
        sample = np.random.default_rng(0).choice(len(X), _SAMPLED) if len(X) > _SAMPLED else slice(None)
        for column, is_category in zip(X.T, categorical, strict=True):
            if is_category:
                values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
                column[np.isin(column, values[np.argsort(-counts, kind="stable")[self.max_bins :]])] = np.nan
                continue
            values = column[sample][np.isfinite(column[sample])]
            if len(np.unique(values)) > self.max_bins:
                middles = (np.arange(self.max_bins) + 0.5) / self.max_bins
                kept = np.unique(np.quantile(values, middles, method="inverted_cdf"))
                nearest = kept[np.searchsorted((kept[1:] + kept[:-1]) / 2, column)]
                np.copyto(column, nearest, where=~np.isnan(column))
        return X
