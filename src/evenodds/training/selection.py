"""Scores for training rows from models that did not train on them, so that candidates are chosen without test rows."""

from functools import cached_property

import numpy as np
from sklearn.base import clone

from evenodds._support.arrays import Bools, Floats
from evenodds.training.classifier import FairClassifier
from evenodds.treatments.training import TrainingSet

FOLDS = 3
# Above this, one model fitted on a sample stands in for the folds, and the cost stops growing with the data.
MOST_ROWS_FITTED = 100_000
MOST_ROWS_SCORED = 400_000
_FEWEST_CELL_ROWS = 200


class HeldOut:
    """Folds of a training set. All candidates get the same ones, and share their encodings and treatments."""

    def __init__(self, training: TrainingSet) -> None:
        self.training = training

    def scores(self, fitted: FairClassifier) -> Floats:
        """One score per training row, NaN for rows that no model held out."""
        scores = np.full(len(self.training.data), np.nan)
        treated = self.training.treat(fitted.treatment)
        # A model that is costly to fit holds out rows of its own.
        if (rows := getattr(fitted.estimator_, "validation_rows_", None)) is not None:
            scores[rows if treated.kept is None else treated.kept[rows]] = fitted.estimator_.validation_scores_
            return scores
        for fold, held in self._folds:
            model = clone(fitted).fit_training_set(fold)
            scores[held] = model.predict_proba(self.training.data.features.iloc[held])[:, 1]
        return scores

    @cached_property
    def _folds(self) -> list[tuple[TrainingSet, Bools]]:
        data = self.training.data
        # The split uses the top bits of a row's key. Using the key here too keeps copies of a row in one fold.
        draw = (data.features.index.to_numpy() & 0xFFFFFF) / 2**24
        if len(data) * (1 - 1 / FOLDS) <= MOST_ROWS_FITTED:
            fold = (draw * FOLDS).astype(int)
            masks = [(fold != i, fold == i) for i in range(FOLDS)]
        else:
            rare = np.minimum(0.5, _FEWEST_CELL_ROWS / np.maximum(data.cells.counts.ravel(), 1))[data.cells.codes]
            fit = draw < np.maximum(MOST_ROWS_FITTED / len(data), rare)
            masks = [(fit, ~fit & (draw >= 1 - np.maximum(MOST_ROWS_SCORED / len(data), rare)))]
        return [(TrainingSet(data.take(fit), self.training.seed), held) for fit, held in masks if held.any()]
