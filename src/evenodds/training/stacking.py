"""Equalizing any base model: its scores for rows that it did not train on, and the equalizer fitted to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone

from evenodds._support.arrays import Bools, Floats, Ints, Matrix, ratio
from evenodds._support.lookup import imported
from evenodds.errors import InputError
from evenodds.models.equalize import Equalizer
from evenodds.models.logistic import Logistic
from evenodds.training import base_model
from evenodds.treatments import WEIGHTINGS, parse_chain
from evenodds.treatments.training import Form, TrainingSet

_FEW_ROWS = 10_000
_ROWS_PER_COEFFICIENT = 25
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
    """Row treatments shape the base models' rows. The weight that the treatment leaves on each label sets its cost."""
    cells, rng = training.data.cells, np.random.default_rng(training.seed)
    if (fewest := cells.counts.sum(0).min()) < 2:
        raise InputError(f"equalize needs two rows or more of each label, and one label has {fewest}. Add rows.")
    row_treatments, weighting = parse_chain(treatment)
    chain = "+".join(row_treatments) or "none"
    fold = deal_folds(training)
    held = np.flatnonzero(fold >= 0)
    in_sample = _barely_overfits(estimator, training)
    models, scores = [], np.zeros(len(cells))
    for rows in [held] if in_sample else [np.flatnonzero(fold == i) for i in np.unique(fold[held])]:
        part = training if in_sample else _without(training, rows, getattr(estimator, "most_rows", np.inf), rng)
        models.append(base_model.fit(clone(estimator), part, part.treat(chain)))
        scores[rows] = base_model.log_odds(models[-1], _matrix(training, rows, base_model.input_form(estimator)))
    sample = cells.take(held)
    # Once the groups' rates agree, only a label's total weight matters, and not how the groups share it.
    counts = training.treat(chain).cells.counts
    totals = counts.sum(0) if weighting is None else np.nansum(counts * imported(WEIGHTINGS[weighting])(counts), axis=0)
    weights = ratio(cells.counts * totals / cells.counts.sum(0), sample.counts).ravel()[sample.codes]
    return Stack(models, Equalizer().fit(_matrix(training, held, "expanded"), sample, scores[held], weights))


def deal_folds(training: TrainingSet) -> Ints:
    """Each row's fold, or -1 for a row that is never held out. Rows that share an id share a fold."""
    cells, rng = training.data.cells, np.random.default_rng([training.seed, 1])
    if len(cells) > MOST_ROWS_FOLDED:
        # Half of the sample is shared evenly among the cells, since a small cell's rate is the hardest to know.
        counts, size = np.maximum(cells.counts.ravel(), 1), min(_MOST_HELD, len(cells) / 4)
        share = np.minimum(0.5, size / 2 * (1 / len(cells) + 1 / (counts.size * counts)))
        draw = pd.util.hash_array(training.data.features.index.to_numpy())
        return np.asarray(draw < share[cells.codes] * 2.0**64, np.int8) - 1
    _, firsts, units = np.unique(training.data.features.index, return_index=True, return_inverse=True)
    order = np.lexsort((rng.random(len(firsts)), cells.groups.codes[firsts], cells.labels[firsts]))
    fold = np.empty(len(firsts), np.int8)
    fold[order] = np.arange(len(firsts)) % (5 if len(cells) <= _FEW_ROWS else 3)
    return fold[units]


def _barely_overfits(estimator: Any, training: TrainingSet) -> bool:
    """A linear model with many rows per coefficient scores its own rows as it would new ones, so it needs no folds."""
    linear = isinstance(estimator, Logistic) or type(estimator).__module__.startswith("sklearn.linear_model")
    coefficients = sum(field.width for field in training.encoder.fields)
    return linear and training.data.cells.counts.sum(0).min() >= _ROWS_PER_COEFFICIENT * coefficients


def _matrix(training: TrainingSet, rows: Ints, form: Form) -> Matrix:
    if form == "raw":
        return training.data.features.iloc[rows]
    coded = training.coded_rows(rows)
    return coded if form == "coded" else training.encoder.expand(coded)


def _without(training: TrainingSet, held: Ints, most: float, rng: np.random.Generator) -> TrainingSet:
    """The other rows, or about `most` of them, under the same encoder."""
    rows: Bools = rng.random(len(training.data)) * (len(training.data) - len(held)) < most
    rows[held] = False
    part = TrainingSet(training.data.take(rows), training.seed)
    part.encoder = training.encoder
    return part
