"""A model's decisions on rows whose cells are known, and the rates that they give each group."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from evenodds._support.arrays import Bools, Floats, Ints, Rows, ratio
from evenodds.core.groups import Cells, Groups


@dataclass(frozen=True)
class Rate:
    """A share within a group: of the rows with a (label, decision) in `trials`, those with one in `hits`."""

    name: str
    title: str
    among: str  # the trials, in words
    hits: tuple[tuple[int, int], ...]
    trials: tuple[tuple[int, int], ...]

    def count(self, confusion: Floats | Ints) -> tuple[Floats, Floats]:
        """The hits and the trials in a table of rows by [..., label, decision]."""
        hits = np.sum([confusion[..., label, decision] for label, decision in self.hits], axis=0, dtype=float)
        trials = np.sum([confusion[..., label, decision] for label, decision in self.trials], axis=0, dtype=float)
        return hits, trials


FPR = Rate("fpr", "false positive rate", "negative rows", ((0, 1),), ((0, 0), (0, 1)))
TPR = Rate("tpr", "true positive rate", "positive rows", ((1, 1),), ((1, 0), (1, 1)))
SELECTION_RATE = Rate("selection_rate", "selection rate", "rows", ((0, 1), (1, 1)), ((0, 0), (0, 1), (1, 0), (1, 1)))
PRECISION = Rate("precision", "precision", "selected rows", ((1, 1),), ((0, 1), (1, 1)))
RATES = (TPR, FPR, SELECTION_RATE, PRECISION)


class Tally(NamedTuple):
    """Hits and trials by group. They count people, so they are not whole where a person has several rows."""

    hits: Floats
    trials: Floats

    @property
    def rates(self) -> Floats:
        return ratio(self.hits, self.trials)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Decisions (1 is favourable) and optional scores. `people` holds ids, where a person can have several rows."""

    cells: Cells
    decisions: Ints | Bools
    scores: Floats | None = None
    people: Ints | None = None
    # In comparisons, a group's rate counts only if this many people are behind it.
    fewest_people: int = 0

    @classmethod
    def scored(cls, cells: Cells, scores: Floats, people: Ints | None = None) -> Self:
        return cls(cells, cells.target.decide(scores), scores, people)

    def take(self, rows: Rows) -> "Outcomes":
        scores = None if self.scores is None else self.scores[rows]
        people = None if self.people is None else self.people[rows]
        return Outcomes(self.cells.take(rows), self.decisions[rows], scores, people, self.fewest_people)

    def joined(self, other: "Outcomes") -> "Outcomes":
        """These rows and the other's, which have the same groups."""
        cells = self.cells.with_codes(np.concatenate([self.cells.codes, other.cells.codes]))
        decisions, scores = _joined(self.decisions, other.decisions), _joined(self.scores, other.scores)
        return Outcomes(cells, decisions, scores, _joined(self.people, other.people), self.fewest_people)

    @cached_property
    def confusion(self) -> Ints:
        """Rows by [group, label, decision]."""
        counts = self.cells.counts
        return np.bincount(self.cells.codes * 2 + self.decisions, minlength=2 * counts.size).reshape(*counts.shape, 2)

    @property
    def selected(self) -> Ints:
        """Favourable decisions per cell, shaped like `cells.counts`: false, then true positives."""
        return self.confusion[..., 1]

    @cached_property
    def rates(self) -> Floats:
        """Each group's false positive rate (column 0) and true positive rate (column 1)."""
        return ratio(self.selected, self.cells.counts)

    @cached_property
    def overall_rates(self) -> Floats:
        """The false and true positive rates of all rows together."""
        return ratio(self.selected.sum(0), self.cells.counts.sum(0))

    @cached_property
    def mean_scores(self) -> Floats:
        """In each cell."""
        if self.scores is None:
            return np.full(self.cells.counts.shape, np.nan)
        return ratio(self.cells.sums(self.scores), self.cells.counts)

    @cached_property
    def tallies(self) -> dict[Rate, Tally]:
        return {rate: self._tally(rate) for rate in RATES}

    @property
    def people_per_cell(self) -> Floats:
        return np.column_stack([self.tallies[FPR].trials, self.tallies[TPR].trials])

    def compared(self, *rates: Rate) -> Bools:
        """The groups with enough people behind these rates. If fewer than two have, none is left out."""
        if not self.fewest_people:
            return np.ones(len(self.cells.counts), bool)
        enough = np.all([self.tallies[rate].trials >= self.fewest_people for rate in rates], axis=0)
        return np.asarray(enough if enough.sum() > 1 else np.ones_like(enough))

    def _tally(self, rate: Rate) -> Tally:
        hits, trials = rate.count(self.confusion)
        if self.people is None:
            return Tally(hits, trials)
        is_trial = np.zeros((2, 2), bool)
        for label, decision in rate.trials:
            is_trial[label, decision] = True
        rows = is_trial[self.cells.labels, self.decisions.astype(np.int8)]
        effective = _effective_people(self.cells.groups.take(rows), self.people[rows])
        return Tally(np.nan_to_num(ratio(hits, trials)) * effective, effective)


def _joined(first: Any, second: Any) -> Any:
    return None if first is None or second is None else np.concatenate([first, second])


def _effective_people(groups: Groups, people: Ints) -> Floats:
    """Kish's (Σ m)² / Σ m² in each group, where m is one person's rows. It takes a person's rows to be all alike."""
    count = len(groups.levels)
    person = np.unique(people, return_inverse=True)[1]
    pairs, rows = np.unique(person * count + groups.codes, return_counts=True)
    total, squares = np.bincount(pairs % count, rows, count), np.bincount(pairs % count, rows**2, count)
    return np.nan_to_num(ratio(total**2, squares))
