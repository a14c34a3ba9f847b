"""Equalizing any base model: its scores for rows that it did not train on, and the equalizer fitted to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import clone

from evenodds import base_model
from evenodds.arrays import Bools, Floats, Ints, Matrix
from evenodds.equalize import Equalizer
from evenodds.groups import Cells
from evenodds.metrics import ratio
from evenodds.models.logistic import Logistic
from evenodds.treatments import parse_chain
from evenodds.treatments.training import TrainingSet

FOLDS = 3
# Above this, one sample of held-out rows stands in for the folds, and the equalizer's cost stops growing.
MOST_ROWS_FOLDED = 200_000
_MOST_HELD = 200_000


@dataclass(frozen=True, eq=False)
class Stack:
    """Base models whose mean log odds the equalizer reads."""

    models: list[Any]
    equalizer: Equalizer

    def probabilities(self, matrix: Matrix, expanded: Matrix) -> Floats:
        scores = np.mean([base_model.log_odds(model, matrix) for model in self.models], axis=0)
        return np.asarray(expit(self.equalizer.log_odds(expanded, scores)))


def fit_stack(estimator: Any, training: TrainingSet, treatment: str) -> Stack:
    """Row treatments shape the base models' rows. The equalizer gives each cell the weight that the treatment does."""
    cells, rng = training.data.cells, np.random.default_rng(training.seed)
    rows_only = "+".join(parse_chain(treatment)[0]) or "none"
    form = base_model.input_form(estimator)
    linear = isinstance(estimator, Logistic) or type(estimator).__module__.startswith("sklearn.linear_model")
    fold = _deal(cells, rng)
    held = np.flatnonzero(fold >= 0)
    models, scores = [], np.zeros(len(cells))
    for rows in [held] if linear else [np.flatnonzero(fold == i) for i in range(fold.max() + 1)]:
        # A linear model has too few parameters to flatter its own rows, so it needs no folds.
        part = training if linear else _without(training, rows, getattr(estimator, "most_rows", np.inf), rng)
        models.append(base_model.fit(clone(estimator), part, part.treat(rows_only)))
        matrix = training.data.features.iloc[rows] if form == "raw" else training.coded[rows]
        scores[rows] = base_model.log_odds(
            models[-1], training.encoder.expand(matrix) if form == "expanded" else matrix
        )
    treated, sample = training.treat(treatment), cells.take(held)
    mass = treated.cells.counts * (1 if treated.cell_weights is None else treated.cell_weights)
    weights = ratio(mass, sample.counts).ravel()[sample.codes]
    return Stack(models, Equalizer().fit(training.encoder.expand(training.coded[held]), sample, scores[held], weights))


def _deal(cells: Cells, rng: np.random.Generator) -> Ints:
    """Each row's fold, or -1 for a row that is never held out."""
    if len(cells) > MOST_ROWS_FOLDED:
        # Small cells give up to half of their rows, since their rates are the hardest to know.
        counts = np.maximum(cells.counts.ravel(), 1)
        share = np.minimum(
            0.5, _MOST_HELD / 2 * (1 / len(cells) + 1 / (counts.size * counts)) * min(1, len(cells) / 8e5)
        )
        return (rng.random(len(cells)) < share[cells.codes]).astype(np.int8) - 1
    order = rng.permutation(len(cells))
    order = order[np.lexsort((cells.groups.codes[order], cells.labels[order]))]
    fold = np.empty(len(cells), np.int8)
    fold[order] = np.arange(len(cells)) % FOLDS
    return fold


def _without(training: TrainingSet, held: Ints, most: float, rng: np.random.Generator) -> TrainingSet:
    """The other rows, or about `most` of them, under the same encoder."""
    rows: Bools = rng.random(len(training.data)) * (len(training.data) - len(held)) < most
    rows[held] = False
    part = TrainingSet(training.data.take(rows), training.seed)
    part.encoder = training.encoder
    return part
