"""A labelled table, with its parts kept row for row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenodds._support.arrays import Ints, Rows
from evenodds.core.groups import Cells


@dataclass(frozen=True, eq=False)
class Dataset:
    """Model inputs and each row's group and label. The index of `features` holds the row ids."""

    features: pd.DataFrame
    cells: Cells
    identified: bool = False  # whether an id names a person. If not, equal ids only mark equal rows

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Rows) -> "Dataset":
        return Dataset(self.features.iloc[rows], self.cells.take(rows), self.identified)

    @property
    def people(self) -> Ints | None:
        return np.asarray(self.features.index) if self.identified else None
