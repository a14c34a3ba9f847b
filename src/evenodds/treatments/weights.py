"""Treatments that give every row of a group × label cell the same weight."""

from typing import Any

import numpy as np

from evenodds._support.arrays import Floats, Ints, ratio
from evenodds._support.lookup import imported
from evenodds.core.groups import Cells, Groups
from evenodds.core.inputs import aligned, binary_labels
from evenodds.errors import InputError
from evenodds.treatments import WEIGHTINGS, parse_chain


def reweighing(counts: Ints) -> Floats:
    """|group| × |label| / |cell|: every group gets the overall mix of labels (Kamiran and Calders)."""
    return ratio(np.outer(counts.sum(1), counts.sum(0)), counts)


def fairbalance(counts: Ints) -> Floats:
    """|group| / |cell|: the labels balance within each group, and groups keep their sizes."""
    return ratio(counts.sum(1, keepdims=True), counts)


def fairbalance_variant(counts: Ints) -> Floats:
    """1 / |cell|: every cell weighs the same."""
    return ratio(np.ones_like(counts), counts)


def cell_weights(cells: Cells, weighting: str | None) -> Floats:
    """The weight of one row in each cell, scaled so that all rows sum to the row count."""
    counts = cells.counts
    if weighting is None:
        return np.ones(counts.shape)
    one_label = np.flatnonzero(np.count_nonzero(counts, axis=1) == 1)
    if len(one_label):
        group = one_label[0]
        raise InputError(
            f"All {counts[group].sum():,} rows of the group {cells.groups.names[group]!r} have the same label, "
            f"so {weighting} cannot balance it. Merge it with another group, or add rows."
        )
    return scaled_to_rows(np.nan_to_num(imported(WEIGHTINGS[weighting])(counts)), counts)


def scaled_to_rows(weights: Floats, counts: Ints) -> Floats:
    return np.asarray(weights * counts.sum() / (weights * counts).sum())


def sample_weights(y: Any, *, sensitive_features: Any, method: str = "fairbalance") -> Floats:
    """One weight per row of `y`, summing to `len(y)`.

    `method` is `fairbalance`, `fairbalance-variant`, `reweighing` or `none`. Groups are the combinations of
    the columns of `sensitive_features`. A group in which only one label occurs raises `InputError`.
    """
    row_treatments, weighting = parse_chain(method)
    if row_treatments:
        raise InputError(f"{method!r} adds or removes rows. Use FairClassifier(treatment={method!r}).")
    y, sensitive_features = aligned(y=y, sensitive_features=sensitive_features)
    cells = Cells(Groups.of(sensitive_features), binary_labels(y)[0])
    return cells.per_row(cell_weights(cells, weighting))
