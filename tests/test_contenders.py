"""Every treated model has its untreated twin."""

import numpy as np
import pytest

from evenodds import FairClassifier, FairSVC
from evenodds.auditing.metrics import METRICS, Outcomes
from evenodds.auditing.policy import Policy
from evenodds.core.dataset import Dataset
from evenodds.core.groups import Cells, Groups
from evenodds.models.logistic import Logistic
from evenodds.training.contenders import CandidateTrainer
from evenodds.treatments.training import TrainingSet
from tests.test_equalize import population

X, Y, GROUP = population(3000, 2, 0)
DATA = Dataset(X.drop(columns="group"), Cells(Groups.of(GROUP), Y.astype(int)))


def measured(metric, fit):
    return METRICS[metric](Outcomes.scored(DATA.cells, fit.held_out))


@pytest.mark.parametrize(("treatment", "equalize"), [("fairbalance", False), ("none", True), ("fair-smote", True)])
def test_the_twin_is_the_same_model_with_no_treatment(treatment, equalize):
    plain = CandidateTrainer(TrainingSet(DATA), Policy()).train(FairClassifier(Logistic(C=0.01), "none"))
    treated = CandidateTrainer(TrainingSet(DATA), Policy()).train(FairClassifier(Logistic(C=0.01), treatment, equalize))
    assert plain.twin is plain.fit
    np.testing.assert_allclose(treated.twin.held_out, plain.fit.held_out, atol=0.005)
    np.testing.assert_allclose(treated.twin.model.predict_proba(X), plain.fit.model.predict_proba(X), atol=0.02)
    assert measured("eo_gap", treated.fit) < measured("eo_gap", treated.twin) - 0.1


def test_a_twin_is_made_of_fits_that_are_there_already():
    trainer = CandidateTrainer(TrainingSet(DATA), Policy())
    equalized = trainer.train(FairClassifier(Logistic(), "none", True))
    assert equalized.twin.model.stack_.models is equalized.fit.model.stack_.models
    assert trainer.train(FairClassifier(Logistic(), "fairbalance")).twin is equalized.twin


def test_a_constrained_svms_twin_has_no_constraint():
    contender = CandidateTrainer(TrainingSet(DATA.take(slice(600))), Policy()).train(
        FairClassifier(FairSVC(kernel="linear"), "none")
    )
    assert (contender.fit.model.estimator_.constraint_, contender.twin.model.estimator_.constraint_) == ("mt", None)


@pytest.mark.parametrize("equalize", [False, True])
def test_the_twin_has_the_cutoff_of_the_same_objective(equalize):
    twins = {
        metric: CandidateTrainer(TrainingSet(DATA), Policy(usefulness=metric))
        .train(FairClassifier(Logistic(), equalize=equalize, metric=metric))
        .twin
        for metric in ("accuracy", "balanced_accuracy")
    }
    assert (
        measured("balanced_accuracy", twins["balanced_accuracy"])
        > measured("balanced_accuracy", twins["accuracy"]) + 0.01
    )
