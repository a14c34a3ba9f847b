import numpy as np

from evenodds.study.ranking import FEWEST_TO_RANK, rank

SPREAD = np.linspace(0, 1, 30)


def test_clear_differences_get_their_own_ranks_in_either_direction():
    samples = {"middle": SPREAD + 2, "low": SPREAD, "also low": SPREAD + 0.01, "high": SPREAD + 4}
    assert rank(samples) == {"low": 0, "also low": 0, "middle": 1, "high": 2}
    assert rank(samples, higher_is_better=True) == {"high": 0, "middle": 1, "also low": 2, "low": 2}


def test_each_sample_is_compared_with_the_first_of_its_rank():
    assert rank({step: SPREAD + 0.12 * step for step in range(4)}) == {0: 0, 1: 0, 2: 1, 3: 1}


def test_a_significant_but_small_effect_shares_the_rank():
    many = np.linspace(0, 1, 3000)
    assert rank({"a": many, "b": many + 0.1}) == {"a": 0, "b": 0}


def test_a_large_effect_on_too_few_repeats_shares_the_rank():
    low = np.arange(FEWEST_TO_RANK)
    assert rank({"a": low[1:], "b": low[1:] + 9}) == {"a": 0, "b": 0}
    assert rank({"a": low, "b": low + 9}) == {"a": 0, "b": 1}


def test_ties_and_missing_values():
    samples = {"a": [1.0] * 9, "b": [1.0] * 9, "gaps": [np.nan, *[2.0] * 8], "none": [np.nan] * 9}
    assert rank(samples) == {"a": 0, "b": 0, "gaps": 1}
    assert rank({"none": [np.nan]}) == {}
