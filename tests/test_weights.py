import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenodds import InputError, sample_weights


@st.composite
def tables(draw):
    """One to three sensitive columns of one to four values, with both labels in every group."""
    sizes = draw(st.lists(st.integers(1, 4), min_size=1, max_size=3))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    grid = pd.MultiIndex.from_product([*map(range, sizes), [0, 1]], names=[*"abc"[: len(sizes)], "y"]).to_frame(False)
    table = grid.loc[grid.index.repeat(rng.integers(1, 30, len(grid)))].sample(frac=1, random_state=rng)
    return table.reset_index(drop=True), list(table.columns[:-1])


def totals(table, columns, method):
    weights = sample_weights(table["y"], sensitive_features=table[columns], method=method)
    assert weights.sum() == pytest.approx(len(table))
    return table.assign(w=weights).pivot_table("w", columns, "y", "sum")


@given(tables())
def test_fairbalance_balances_each_group_and_keeps_its_size(drawn):
    table, columns = drawn
    cells = totals(table, columns, "fairbalance")
    np.testing.assert_allclose(cells[0], cells[1])
    np.testing.assert_allclose(cells.sum(axis=1), table.groupby(columns).size())


@given(tables())
def test_the_variant_makes_all_cells_equal(drawn):
    cells = totals(*drawn, "fairbalance-variant")
    np.testing.assert_allclose(cells, len(drawn[0]) / cells.size)


@given(tables())
def test_reweighing_gives_each_group_the_overall_mix(drawn):
    cells = totals(*drawn, "reweighing")
    np.testing.assert_allclose(cells[1] / cells.sum(axis=1), drawn[0]["y"].mean())


def test_rows_are_matched_by_index():
    y, sex = pd.Series(["no", "yes", "yes", "no", "yes"]), pd.Series(list("fffmm"))
    assert sample_weights(y, sensitive_features=sex[::-1]).tolist() == [1.5, 0.75, 0.75, 1, 1]


@pytest.mark.parametrize(
    ("y", "method", "message"),
    [
        ([0, 1, 0, 1], "fairbalanse", "Did you mean 'fairbalance'"),
        ([0, 1, 0, 1], "fairway", "adds or removes rows"),
        ([0, 1, 0, 1], "reweighing+fairbalance", "weights the rows twice"),
        ([0, 1, 1, 1], "fairbalance", "'group=m' have the same label"),
        ([1, 1, 1, 1], "fairbalance", "one class"),
    ],
)
def test_mistakes_are_named(y, method, message):
    with pytest.raises(InputError, match=message):
        sample_weights(y, sensitive_features=list("ffmm"), method=method)
