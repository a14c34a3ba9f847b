"""Training rows, encoded once and treated in any number of ways."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from evenodds._support.arrays import Bools, Floats, Ints, Matrix, Rows
from evenodds._support.lookup import imported
from evenodds.core.dataset import Dataset
from evenodds.core.groups import Cells
from evenodds.errors import InputError
from evenodds.tables.encoding import Encoder
from evenodds.treatments import ROW_TREATMENTS, parse_chain
from evenodds.treatments.weights import cell_weights

# What an estimator is fed: the table itself, `Encoder.code` of it, or `Encoder.expand` of that.
Form = Literal["raw", "coded", "expanded"]

_MOST_VALUES_KEPT = 2**23


@dataclass(frozen=True, eq=False)
class Treated:
    """What a treatment leaves to train on: the kept rows of the training set, then any synthetic ones."""

    cells: Cells
    kept: Ints | None = None  # positions in the training set; None when all rows are kept
    synthetic: Floats | None = None  # coded rows
    cell_weights: Floats | None = None

    @property
    def weights(self) -> Floats | None:
        return None if self.cell_weights is None else self.cell_weights.ravel()[self.cells.codes]

    def keep(self, mask: Bools) -> "Treated":
        real = len(self.cells) - (0 if self.synthetic is None else len(self.synthetic))
        return Treated(
            self.cells.take(mask),
            np.flatnonzero(mask[:real]) if self.kept is None else self.kept[mask[:real]],
            None if self.synthetic is None else self.synthetic[mask[real:]],
        )

    def add(self, coded: Floats, cell_codes: Ints) -> "Treated":
        return Treated(
            self.cells.with_codes(np.concatenate([self.cells.codes, cell_codes])),
            self.kept,
            coded if self.synthetic is None else np.vstack([self.synthetic, coded]),
        )


@dataclass(eq=False)
class TrainingSet:
    """A dataset with what its fits can share: the encoder, the matrices and each treatment's result."""

    data: Dataset
    seed: int = 0
    treated: dict[tuple[tuple[str, ...], str | None], Treated] = field(default_factory=dict)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder().fit(self.data.features)

    @cached_property
    def coded(self) -> Floats:
        return self.encoder.code(self.data.features)

    @cached_property
    def expanded(self) -> Matrix:
        return self.encoder.expand(self.coded_rows(slice(None)))

    def coded_rows(self, rows: Rows) -> Floats:
        """A large table is coded anew each time, as `coded` would hold a quarter of a run's memory."""
        if self.data.features.size > _MOST_VALUES_KEPT:
            return self.encoder.code(self.data.features.iloc[rows])
        return self.coded[rows]

    @cached_property
    def sensitive_fields(self) -> Bools:
        """Which of the encoder's fields are a sensitive attribute: by name, or because its value fixes theirs."""
        groups = self.data.cells.groups
        found = np.array([field.name in groups.attributes for field in self.encoder.fields], bool)
        for attribute in map(groups.alone, groups.attributes):
            example = np.zeros(len(attribute.levels), int)
            example[attribute.codes] = np.arange(len(attribute))
            twins = example[attribute.codes]
            # The first rows rule out nearly every field, at no cost.
            for i, column in enumerate(self.coded.T):
                found[i] |= all(np.array_equal(column[:n], column[twins[:n]], equal_nan=True) for n in (100, None))
        return found

    def treat(self, treatment: str) -> Treated:
        """The result of a chain. Chains that start alike share the work, and so the same rows."""
        return self._treat(*parse_chain(treatment))

    def matrix(self, treated: Treated, form: Form) -> Matrix:
        """The treated rows in the form that an estimator takes."""
        if form == "raw":
            if treated.synthetic is not None:
                raise InputError("This model reads the table's own rows, so it cannot use fair-smote. Use a weighting.")
            return self.data.features if treated.kept is None else self.data.features.iloc[treated.kept]
        if form == "expanded" and treated.synthetic is None:
            return self.expanded if treated.kept is None else self.expanded[treated.kept]
        coded = self.coded if treated.kept is None else self.coded_rows(treated.kept)
        if treated.synthetic is not None:
            coded = np.vstack([coded, treated.synthetic])
        return coded if form == "coded" else self.encoder.expand(coded)

    def _treat(self, steps: tuple[str, ...], weighting: str | None) -> Treated:
        if (steps, weighting) not in self.treated:
            if weighting is not None:
                rows = self._treat(steps, None)
                result = replace(rows, cell_weights=cell_weights(rows.cells, weighting))
            elif steps:
                step = imported(ROW_TREATMENTS[steps[-1]])
                result = step(self, self._treat(steps[:-1], None), np.random.default_rng([self.seed, len(steps)]))
            else:
                result = Treated(self.data.cells)
            self.treated[steps, weighting] = result
        return self.treated[steps, weighting]
