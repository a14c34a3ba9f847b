"""Numeric rows for the tests of SVMs."""

import numpy as np


def unequal(rows=600, seed=0):
    """Group b has more positives and so, under a plain SVM, more false positives."""
    rng = np.random.default_rng(seed)
    b = rng.random(rows) < 0.5
    X = np.column_stack([rng.normal(size=(rows, 2)), b])
    y = (X[:, 0] + 1.2 * b + rng.normal(size=rows) > 0.6).astype(int)
    return X, y, np.where(b, "b", "a")
