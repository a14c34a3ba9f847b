"""What is predicted: the label's values, and how scores become decisions."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from evenodds._support.arrays import Bools, Floats


@dataclass(frozen=True)
class Target:
    """A label with two values, coded 0 and 1. A score is the model's belief in the value 1, from 0 to 1."""

    values: tuple[Any, Any] = (0, 1)  # as the user writes them
    # Whether the value 1 is known to be the favourable one. If not, it is only the later in sorted order.
    oriented: bool = True

    # Each group is split into this many cells, within which people are held to be alike.
    strata: ClassVar[int] = 2

    @staticmethod
    def decide(scores: Floats) -> Bools:
        """True where the decision is the value 1."""
        return scores > 0.5

    @staticmethod
    def both_scores(scores: Floats) -> Floats:
        """The two columns of scikit-learn's `predict_proba`."""
        return np.column_stack([1 - scores, scores])

    def predictions(self, scores: Floats) -> NDArray[Any]:
        """The decisions, in the user's own values."""
        return np.take(self.values, self.decide(scores).astype(int))
