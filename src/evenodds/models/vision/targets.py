"""What the network learns from weighted rows, and what is kept back for the last layer."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evenodds._support.arrays import Floats, Ints, ratio
from evenodds.core.groups import Cells

MOST_GROUPS = 32  # the largest get an output each


@dataclass(frozen=True, eq=False)
class TrainingTargets:
    """Weighting a group's positives t times its negatives moves its best log odds by log t: its logit offset.

    A network that fits every row ignores that. So it learns the label with no offset, and the groups as further
    outputs.
    """

    values: Floats  # the label, then membership of each group that has an output
    weights: Floats
    logit_offsets: Floats  # of every group
    groups: Ints  # those with an output

    @classmethod
    def of(cls, cells: Cells, weights: Floats, equalize: bool, as_weighted: bool = False) -> Self:
        """With `as_weighted`, the network gets the weights as they are."""
        sizes = cells.counts.sum(1)
        offsets: Floats = np.zeros(len(sizes))
        if not as_weighted:
            weights, offsets = _without_offsets(cells, weights)
        groups = np.empty(0, int)
        if len(sizes) > 1 and (equalize or np.ptp(offsets) > 1e-9):
            groups = np.sort(np.argsort(-sizes, kind="stable")[:MOST_GROUPS])
        values = np.column_stack([cells.labels, cells.groups.codes[:, None] == groups]).astype(np.float32)
        return cls(values, weights, offsets, groups)


def _without_offsets(cells: Cells, weights: Floats) -> tuple[Floats, Floats]:
    """Weights whose mean in each cell is that of its whole group, and the offsets that this takes out."""
    sums = cells.sums(weights)
    cell_means, group_means = ratio(sums, cells.counts), ratio(sums.sum(1), cells.counts.sum(1))
    offsets = np.nan_to_num(np.log(cell_means[:, 1] / cell_means[:, 0]))  # 0 for a group that lacks a label
    return weights * cells.per_row(group_means[:, None] / cell_means), offsets
