import numpy as np
import pandas as pd
import pytest

from evenodds.core.dataset import Dataset
from evenodds.core.groups import Cells, Groups
from evenodds.treatments.training import TrainingSet


def undersampled(counts, seed=0):
    codes = np.repeat(np.arange(np.size(counts)), np.ravel(counts))
    data = Dataset(pd.DataFrame({"x": np.arange(len(codes))}), Cells(Groups.of(codes // 2), codes % 2))
    return TrainingSet(data, seed).treat("undersample")


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([[300, 10], [100, 31]], [[31, 10], [10, 31]]),
        ([[5, 90], [15, 10]], [[5, 18], [15, 2]]),
        ([[1000, 8], [2, 1], [2, 1], [0, 2]], [[10, 8], [1, 1], [1, 1], [0, 2]]),
        ([[4, 6], [6, 4]], [[4, 6], [6, 4]]),
    ],
)
def test_the_classes_end_equal_and_every_cell_keeps_its_share(counts, expected):
    assert undersampled(counts).cells.counts.tolist() == expected


def test_the_seed_decides_the_rows():
    first, again, other = (undersampled([[300, 10], [100, 31]], seed).kept.tolist() for seed in (0, 0, 1))
    assert first == again != other
