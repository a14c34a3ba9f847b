"""A path of equalizers: a few are solved for, with less slack each, and the others lie evenly between them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from evenodds._support.arrays import Floats, Ints, Matrix
from evenodds.auditing.policy import Criterion
from evenodds.models.equalize import FLAT_PRIOR, Equalizer, for_tree, rule_inputs
from evenodds.models.frontier.objective import Objective
from evenodds.models.frontier.rows import ScoredRows, logistic, side_by_side

STEPS_BETWEEN = 4
_SOFTNESS = 0.15  # the width of a softened decision, in standard deviations of the log odds
# A group's own shift can park many like rows on the boundary, where only a soft decision splits them.
_SOFTNESS_WITH_GROUPS = (0.1, 0.03)
_CORRECTION_PRIOR = 0.15
_MOST_COLUMNS = 300
_FEWEST_FILLED = 10
_READ_ROWS, _READABLE = 200, 0.99


@dataclass(frozen=True, eq=False)
class RulePath:
    """Point 0 is the untreated model, and every `STEPS_BETWEEN`-th point after it was solved for."""

    shape: Equalizer  # what all points share
    solved: Floats  # one column of coefficients for each table of slacks

    @classmethod
    def fit(cls, rows: ScoredRows, criterion: Criterion, slacks: list[Floats], offset: float) -> Self:
        shape = _starting_rule(rows, offset)
        starting, blocks = shape.design(rows.matrix, rows.scores)
        X, priors = side_by_side(blocks)
        objective = Objective.of(X, starting, rows, criterion)
        theta: Floats = np.zeros(len(priors))
        solved = []
        for slack in slacks:
            if shape.reader is None:
                theta = objective.minimum(slack, _SOFTNESS, theta)
            else:
                for softness in _SOFTNESS_WITH_GROUPS:
                    theta = objective.minimum(slack, softness, theta, stiff=True)
            solved.append(priors * theta)
        return cls(shape, np.column_stack(solved))

    def log_odds(self, matrix: Matrix, scores: Floats) -> Floats:
        """By [row, point]."""
        corners = np.column_stack(
            [scores + self.shape.offset, self.shape.treated_log_odds(matrix, scores, self.solved)]
        )
        return np.asarray(corners @ mixtures(self.solved.shape[1]).T)

    def equalizer(self, point: int) -> Equalizer:
        treated = mixtures(self.solved.shape[1])[point, 1:]
        if not (strength := float(treated.sum())):
            return replace(self.shape, strength=0.0)
        return replace(self.shape, coefficients=self.solved @ treated / strength, strength=strength)


def mixtures(solved: int) -> Floats:
    """By [point, corner]: each point's share of the untreated model, and of each solved rule."""
    places = np.arange(solved * STEPS_BETWEEN + 1) / STEPS_BETWEEN
    return np.asarray(np.maximum(1 - np.abs(places[:, None] - np.arange(solved + 1)), 0))


def _starting_rule(rows: ScoredRows, offset: float) -> Equalizer:
    """Logistic regression on the score, with slight corrections from the columns."""
    columns = _filled_columns(rows.matrix)
    inputs = rule_inputs(rows.matrix, columns, rows.curved)
    blocks = [(inputs, _CORRECTION_PRIOR), (rows.scores[:, None], FLAT_PRIOR)]
    start = logistic(blocks, rows.cells.labels, rows.weights / rows.weights.mean())
    reader, reader_columns = _group_reader(rows), rows.sensitive_columns
    return Equalizer(
        columns, start, reader, np.empty(0), offset=offset, reader_columns=reader_columns, curved=rows.curved
    )


def _filled_columns(matrix: Matrix) -> Ints:
    """A column that few rows fill could only memorise them."""
    filled = np.asarray((matrix != 0).sum(0)).ravel()
    commonest = np.argsort(-filled, kind="stable")[:_MOST_COLUMNS]
    return np.sort(commonest[filled[commonest] >= _FEWEST_FILLED])


def _group_reader(rows: ScoredRows) -> DecisionTreeClassifier | None:
    """A small tree that reads each row's group off the sensitive columns. No other column is used to guess it."""
    groups, sizes = rows.cells.groups.codes, rows.cells.counts.sum(1)
    if (present := np.count_nonzero(sizes)) < 2 or not len(rows.sensitive_columns):
        return None
    chosen = np.flatnonzero(np.random.default_rng(0).random(len(groups)) * sizes[groups] < _READ_ROWS)
    sample = for_tree(rows.matrix[chosen][:, rows.sensitive_columns])
    tree = DecisionTreeClassifier(max_leaf_nodes=2 * present, random_state=0).fit(sample, groups[chosen])
    return tree if tree.score(sample, groups[chosen]) >= _READABLE else None
