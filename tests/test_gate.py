import numpy as np
import pytest

from evenodds.auditing import audit_outcomes, paired
from evenodds.auditing.metrics import METRICS, Outcomes
from evenodds.config import parse_settings
from evenodds.core.groups import Cells, Groups
from evenodds.promotion import gate


def outcomes(tprs, fprs, rows=4000):
    """Exactly these rates, with `rows` rows in each cell."""
    labels = np.tile(np.repeat([0, 1], rows), len(tprs))
    decisions = np.concatenate(
        [np.arange(rows) < rate * rows for pair in zip(fprs, tprs, strict=True) for rate in pair]
    )
    return Outcomes(Cells(Groups.of(np.repeat(range(len(tprs)), 2 * rows)), labels), decisions, decisions * 1.0)


def settings(candidates, **promote):
    ingest = {"source": "x.csv", "label": "y", "sensitive": "a"}
    return parse_settings({"ingest": ingest, "train": {"candidates": candidates}, "promote": promote})


def decide(selection, test=None, **promote):
    test = selection | (test or {})
    names = {name: {"treatment": "none" if name == "plain" else "fairbalance"} for name in selection}
    audits = {
        name: {"selection": audit_outcomes(selection[name]), "test": audit_outcomes(test[name])} for name in names
    }
    decision = gate.judge(settings(names, **promote), audits, test.get)
    return decision.candidate, [rule.name for rule in decision.rules if not rule.passed]


UNFAIR = outcomes([0.95, 0.7], [0.1, 0.1])
FAIR = outcomes([0.8, 0.8], [0.1, 0.1])
WEAKER = outcomes([0.78, 0.78], [0.12, 0.12])


def test_the_most_useful_fair_candidate_is_chosen():
    assert decide({"plain": UNFAIR, "weaker": WEAKER, "fair": FAIR}) == ("fair", [])


def test_test_rows_judge_the_choice_and_never_change_it():
    selection = {"plain": UNFAIR, "weaker": WEAKER, "fair": FAIR}
    assert decide(selection, {"fair": UNFAIR}) == ("fair", ["fairness"])
    assert decide({"plain": UNFAIR}, {"plain": FAIR}) == ("plain", ["choice"])


def test_the_user_sets_what_useful_means():
    selection = {"plain": UNFAIR, "fair": FAIR, "eager": outcomes([0.9, 0.9], [0.3, 0.3])}
    assert decide(selection)[0] == "fair"
    assert decide(selection, metric="recall")[0] == "eager"


@pytest.mark.parametrize(("gap", "strict", "passed"), [(0.05, False, True), (0.05, True, False), (0.15, False, False)])
def test_an_inconclusive_verdict_passes_only_within_the_tolerance_and_says_so(gap, strict, passed):
    rule = gate.fairness_rule(audit_outcomes(outcomes([0.8, 0.8 - gap], [0.1, 0.1], rows=60)), strict)
    assert (rule.passed, rule.evidence["verdict"]) == (passed, "inconclusive")
    assert "inconclusive" in rule.reason


def test_an_undefined_rate_never_promotes():
    keep = FAIR.cells.codes != 3
    rule = gate.fairness_rule(audit_outcomes(Outcomes(FAIR.cells.take(keep), FAIR.decisions[keep])), strict=False)
    assert not rule.passed
    assert "'group=1' lacks rows" in rule.reason


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "precision", "recall", "auc"])
@pytest.mark.parametrize(("tpr", "fpr"), [(0, 0), (1, 1), (0.5, 0.5), (0.02, 0)])
def test_a_constant_or_near_constant_answer_is_refused(metric, tpr, fpr):
    assert not gate.constant_rule(metric, outcomes([tpr, tpr], [fpr, fpr])).passed
    assert gate.constant_rule(metric, FAIR).passed


def test_too_much_given_up_against_the_baseline_is_refused():
    selection = {"plain": UNFAIR, "poor": outcomes([0.7, 0.7], [0.2, 0.2])}
    assert decide(selection) == ("poor", ["near_baseline"])
    assert decide(selection, baseline_margin=0.2) == ("poor", [])


def test_a_baseline_is_added_when_none_is_listed():
    candidates = settings({"untreated": {"model": "svm", "treatment": "none"}}).candidates
    assert {name: candidate.untreated for name, candidate in candidates.items()} == {
        "untreated_": True,
        "untreated": False,
    }


def twins(rng, rows=800):
    """Two equally good models that err on different rows."""
    labels = (rng.random(rows) < 0.4).astype(int)
    cells, signal = Cells(Groups.of(rng.integers(0, 3, rows)), labels), labels + rng.normal(0, 0.5, rows)
    return [Outcomes(cells, scores > 0.5, scores) for scores in signal + rng.normal(0, 0.3, (2, rows))]


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "precision", "recall", "auc"])
def test_the_paired_limits_match_the_real_spread(metric):
    rng = np.random.default_rng(0)
    differences = [paired.utility_difference(metric, *twins(rng)) for _ in range(300)]
    claimed = np.mean([(d.high - d.value) / 1.645 for d in differences])
    assert claimed == pytest.approx(np.std([d.value for d in differences]), rel=0.12)


def test_an_equally_fair_model_is_seldom_called_less_fair():
    rng = np.random.default_rng(1)
    pairs = [twins(rng) for _ in range(100)]
    differences = [paired.gap_difference(*pair) for pair in pairs]
    assert differences[0].value == pytest.approx(METRICS["eo_gap"](pairs[0][0]) - METRICS["eo_gap"](pairs[0][1]))
    assert sum(difference.low > 0 for difference in differences) <= 8
