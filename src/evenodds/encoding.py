"""Raw columns to numbers, in two steps: one column per field, then one-hot and standardised."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from evenodds.arrays import Floats, Matrix


@dataclass(frozen=True)
class Field:
    """One column of the coded matrix."""

    name: str
    categories: tuple[str, ...] | None = None  # None for a number
    whole: bool = False
    center: float = 0.0
    scale: float = 1.0


class Encoder:
    """Learns a table's fields from its training rows, and applies them to any later rows."""

    fields: list[Field]

    def fit(self, table: pd.DataFrame) -> Self:
        self.fields = []
        for name, column in table.items():
            if pd.api.types.is_numeric_dtype(column):
                whole = bool((column.dropna() % 1 == 0).all())
                field = Field(str(name), None, whole, float(column.mean()), float(column.std(ddof=0)) or 1.0)
            else:
                field = Field(str(name), tuple(sorted(column.dropna().astype(str).unique())))
            self.fields.append(field)
        return self

    def code(self, table: pd.DataFrame) -> Floats:
        """One column per field: a number in its own units, or a category's position. NaN if missing or new."""
        coded = np.empty((len(table), len(self.fields)), order="F")
        for i, field in enumerate(self.fields):
            if field.categories is None:
                coded[:, i] = table[field.name]
            else:
                positions = pd.Index(field.categories).get_indexer(table[field.name].astype(str))
                coded[:, i] = np.where(positions < 0, np.nan, positions)
        return coded

    def expand(self, coded: Floats) -> Matrix:
        """Standardised numbers and one-hot categories with no NaN, as CSR or dense, whichever is cheaper."""
        from scipy import sparse

        blocks = [
            np.nan_to_num((column[:, None] - field.center) / field.scale)
            if field.categories is None
            else column[:, None] == np.arange(len(field.categories))
            for field, column in zip(self.fields, coded.T, strict=True)
        ]
        dense = np.hstack(blocks, dtype=float)
        return sparse.csr_array(dense) if dense.shape[1] > 3 * len(self.fields) else dense
