"""The gate holds a real loss or a broken source, and not the luck of a fit."""

import numpy as np
import pytest

from evenodds.auditing.outcomes import Outcomes
from evenodds.auditing.policy import Policy
from evenodds.core.groups import Cells, Groups
from evenodds.promotion.champion import champion_rules, recent_rules
from tests.test_champions import GROWN, NEW, objections

ROWS = 1800


def fits(rng, *noises):
    """Models that see the same signal, each through noise of its own."""
    signal = 2.5 * rng.normal(size=ROWS)
    cells = Cells(Groups.of(np.arange(ROWS) % 2), (signal + rng.logistic(size=ROWS) > 0).astype(int))
    return [Outcomes.scored(cells, (signal + noise * rng.normal(size=ROWS) > 0) * 1.0) for noise in noises]


def share_held(new_noise, old_noise):
    rng = np.random.default_rng(0)
    return np.mean([not recent_rules(Policy(), *fits(rng, new_noise, old_noise), 1, "")[0].passed for _ in range(500)])


@pytest.mark.parametrize("noise", [0.1, 0.3, 1])
def test_an_equally_good_model_is_held_under_once_in_a_hundred(noise):
    assert share_held(noise, noise) < 0.01


def test_a_loss_of_five_points_is_held():
    assert share_held(1.6, 0.1) > 0.95


def test_many_rows_of_a_few_people_are_too_few_to_compare():
    new, old = fits(np.random.default_rng(0), 0.1, 0.1)
    new = Outcomes.scored(new.cells, new.scores, people=np.arange(ROWS) % 20)
    assert [rule.name for rule in champion_rules(Policy(), new, old, "pass", "")] == ["comparable_with_champion"]


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("value", [0, 1])
def test_new_rows_that_all_have_one_label_are_held(value, by_id):
    today = GROWN.assign(approved=GROWN["approved"].mask(NEW, value))
    assert "'approved' has next to none of one of its values" in objections(today, by_id=by_id)["champion_score"]


@pytest.mark.parametrize("by_id", [False, True])
def test_a_filter_that_takes_one_groups_approvals_is_held(by_id):
    approved_women = (GROWN["sex"] == "F") & (GROWN["approved"] == 1)
    held = objections(GROWN[~approved_women | (GROWN.index % 3 == 0)], by_id=by_id)
    assert "'sex=F' has lost most of its rows with one value" in held["seen_rows"]
    assert objections(GROWN[~approved_women | (GROWN.index % 5 > 0)], by_id=by_id) == {}
