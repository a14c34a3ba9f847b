"""L2-regularised logistic regression."""

from sklearn.linear_model import LogisticRegression


class Logistic(LogisticRegression):
    def __init__(self, C: float = 1.0) -> None:
        super().__init__(C=C, max_iter=1000)
