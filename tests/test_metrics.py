import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fl
from sklearn import metrics as sk

from evenodds.auditing.metrics import METRICS, Outcomes, measure
from evenodds.core.groups import Cells, Groups


@pytest.mark.parametrize("seed", range(3))
def test_every_metric_agrees_with_fairlearn_and_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    groups = pd.DataFrame({"a": rng.choice(["x", "y", "z"], 900), "b": rng.integers(0, 2, 900)})
    y = (rng.random(900) < 0.3 + 0.2 * groups["b"]).to_numpy(int)
    scores = np.round((y + 2 * rng.random(900) + 0.3 * groups["b"].to_numpy()) / 3.3, 2)  # with ties
    decisions = (scores > 0.5).astype(int)

    def by_group(metric, values=decisions):
        return fl.MetricFrame(metrics=metric, y_true=y, y_pred=values, sensitive_features=groups).by_group

    tpr, fpr = by_group(fl.true_positive_rate), by_group(fl.false_positive_rate)
    soft_tpr, soft_fpr = (by_group(lambda t, s, label=label: s[t == label].mean(), scores) for label in (1, 0))
    expected = {
        "accuracy": sk.accuracy_score(y, decisions),
        "balanced_accuracy": sk.balanced_accuracy_score(y, decisions),
        "precision": sk.precision_score(y, decisions),
        "recall": sk.recall_score(y, decisions),
        "auc": sk.roc_auc_score(y, scores),
        "meod": fl.equal_opportunity_difference(y, decisions, sensitive_features=groups),
        "maod": np.ptp(tpr + fpr) / 2,
        "smeod": np.ptp(soft_tpr),
        "smaod": np.ptp(soft_tpr + soft_fpr) / 2,
        "dfpr": fl.false_positive_rate_difference(y, decisions, sensitive_features=groups),
        "eo_gap": fl.equalized_odds_difference(y, decisions, sensitive_features=groups),
        "max_diff": fl.demographic_parity_difference(y, y, sensitive_features=groups),
        "impact_ratio": fl.demographic_parity_ratio(y, decisions, sensitive_features=groups),
    }
    assert expected.keys() == METRICS.keys()
    assert measure(Outcomes(Cells(Groups.of(groups), y), decisions, scores)) == pytest.approx(expected)


def test_a_group_with_no_positives_has_no_gap_to_show():
    cells = Cells(Groups.of(["a", "a", "b", "b"]), np.array([0, 1, 0, 0]))
    found = measure(Outcomes(cells, np.array([0, 1, 0, 1])))
    assert found["dfpr"] == 0.5
    assert all(np.isnan(found[name]) for name in ("meod", "maod", "eo_gap", "auc", "smaod"))


def test_a_missing_value_is_the_group_unknown_and_leaves_the_other_names_alone():
    groups = Groups.of(pd.DataFrame({"sex": [1, 2, None, 1], "age": [">25", "<=25", ">25", ">25"]}))
    assert groups.names == ("sex=1, age>25", "sex=2, age<=25", "sex=unknown, age>25")
    assert groups.codes.tolist() == [0, 1, 2, 0]
