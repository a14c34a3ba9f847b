"""Small groups share a treatment, and are never merged with a group that can stand alone."""

import numpy as np
import pandas as pd
import pytest

from evenodds.core.dataset import Dataset
from evenodds.core.groups import Cells, Groups
from evenodds.treatments import ROW_TREATMENTS, WEIGHTINGS
from evenodds.treatments.training import TrainingSet

LARGE = {"a": (150, 50), "b": (60, 140)}
POOLABLE = {**LARGE, "c": (20, 4), "d": (2, 26), "e": (1, 0)}
STRAY = {**LARGE, "c": (0, 1)}


def training(counts, min_cell_rows=10):
    rows = [(group, label) for group, pair in counts.items() for label in (0, 1) for _ in range(pair[label])]
    groups, labels = map(np.array, zip(*rows, strict=True))
    noise = np.random.default_rng(0).normal(size=(len(rows), 2))
    features = pd.DataFrame(noise + 2 * labels[:, None], columns=["x", "z"])
    return TrainingSet(Dataset(features, Cells(Groups.of(groups), labels)), 0, min_cell_rows)


def test_small_groups_share_the_weights_of_their_pool():
    weights = training(POOLABLE).treat("fairbalance").cell_weights
    expected = np.array([[200 / 150, 200 / 50], [200 / 60, 200 / 140], *[[53 / 23, 53 / 30]] * 3]) / 2
    np.testing.assert_allclose(weights, expected)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_a_stray_row_gets_its_labels_mean_weight_and_changes_no_other_ratio(weighting):
    without, treated = training(LARGE).treat(weighting), training(STRAY).treat(weighting)
    ratios = treated.weights[:-1] / without.weights
    np.testing.assert_allclose(ratios, ratios[0])
    assert treated.weights[-1] == pytest.approx(treated.weights[:-1][without.cells.labels == 1].mean())
    assert treated.weights.sum() == pytest.approx(401)


@pytest.mark.parametrize("treatment", [*ROW_TREATMENTS, "fair-smote+fair-situation+fairbalance"])
def test_a_stray_row_passes_through_every_row_treatment(treatment):
    rows = training(STRAY)
    treated = rows.treat(treatment)
    assert treated.cells.counts[2].tolist() == [0, 1] and treated.kept[-1] == 400
    assert rows.matrix(treated, "expanded").shape[0] == len(treated.cells)


@pytest.mark.parametrize("treatment", [*ROW_TREATMENTS, "fair-smote+fairway+fairbalance"])
def test_results_keep_the_pooled_groups_apart(treatment):
    rows = training(POOLABLE)
    treated = rows.treat(treatment)
    assert treated.cells.groups.names == rows.data.cells.groups.names
    np.testing.assert_array_equal(treated.cells.codes[: treated.real_rows], rows.data.cells.codes[treated.kept])


def test_fair_smote_fills_the_pool_as_one_group():
    counts = training(POOLABLE).treat("fair-smote").cells.counts
    assert counts[:2].tolist() == [[150, 150]] * 2
    assert counts[2:].sum(0).tolist() == [150, 150] and counts[4, 1] == 0


def test_where_no_group_has_enough_rows_nothing_is_treated():
    treated = training({"a": (30, 2), "b": (25, 3)}).treat("fairway+fairbalance")
    assert treated.weights.tolist() == [1] * 60
