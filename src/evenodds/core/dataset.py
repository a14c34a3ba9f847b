"""A labelled table, with its parts kept row for row."""

from dataclasses import dataclass

import pandas as pd

from evenodds._support.arrays import Rows
from evenodds.core.groups import Cells


@dataclass(frozen=True, eq=False)
class Dataset:
    """Model inputs and each row's group and label. The index of `features` holds the row ids."""

    features: pd.DataFrame
    cells: Cells

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Rows) -> "Dataset":
        return Dataset(self.features.iloc[rows], self.cells.take(rows))
