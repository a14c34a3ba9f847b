import numpy as np
import pytest

from evenodds.core.folds import Folds
from evenodds.core.groups import Cells, Groups

RNG = np.random.default_rng(0)
IDS = RNG.permutation(np.arange(1800) // 3)
CELLS = Cells(Groups.of(RNG.integers(3, size=600)[IDS]), (RNG.random(600) < 0.2).astype(int)[IDS])


def test_dealt_folds_hold_each_row_out_once_keep_ids_together_and_share_every_cell():
    folds = list(Folds.dealt(CELLS, IDS, 5, np.random.default_rng(1)))
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(1800))
    for fitted, held in folds:
        assert len(fitted) + len(held) == 1800
        assert not set(IDS[fitted]) & set(IDS[held])
        assert np.abs(CELLS.take(held).counts - CELLS.counts / 5).max() < 3


@pytest.mark.parametrize("share", [0.3, np.array([[0.1, 0.5]] * 3)])
def test_a_holdout_takes_its_share_of_every_cell(share):
    [(fitted, held)] = Folds.holding(CELLS, IDS, share, np.random.default_rng(1))
    assert not set(IDS[fitted]) & set(IDS[held])
    assert np.abs(CELLS.take(held).counts - share * CELLS.counts).max() <= 1.5
