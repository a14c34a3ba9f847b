"""The one classifier through which the pipeline, the study and the Python API train."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import has_fit_parameter

from evenodds.arrays import Floats, Matrix
from evenodds.dataset import Dataset
from evenodds.groups import Cells, Groups
from evenodds.inputs import aligned, binary_labels
from evenodds.models import make_model
from evenodds.treatments.training import Form, TrainingSet


class FairClassifier(ClassifierMixin, BaseEstimator):
    """Any binary classifier, trained on treated rows, with the encoder inside."""

    def __init__(
        self,
        estimator: Any = None,
        treatment: str = "fairbalance",
        equalize: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.treatment = treatment
        self.equalize = equalize
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, sensitive_features: Any) -> Self:
        X, y, sensitive_features = aligned(X=X, y=y, sensitive_features=sensitive_features)
        labels, classes = binary_labels(y)
        data = Dataset(pd.DataFrame(X).rename(columns=str), Cells(Groups.of(sensitive_features), labels))
        self.fit_training_set(TrainingSet(data, self.random_state or 0))
        self.classes_ = classes
        return self

    def fit_training_set(self, training: TrainingSet) -> Self:
        """Fit on rows whose encoding and treatments other fits share. The classes are 0 and 1."""
        named = self.estimator is None or isinstance(self.estimator, str)
        self.estimator_ = make_model(self.estimator or "logistic") if named else clone(self.estimator)
        if self.estimator_.get_params().get("random_state", 0) is None:
            self.estimator_.set_params(random_state=training.seed)
        self.form_: Form = getattr(self.estimator_, "input_form", "expanded")
        self.encoder_ = None if self.form_ == "raw" else training.encoder
        self.classes_ = np.array([0, 1])
        treated = training.treat(self.treatment)
        extras: dict[str, Any] = {} if treated.weights is None else {"sample_weight": treated.weights}
        if has_fit_parameter(self.estimator_, "sensitive_features"):
            extras["sensitive_features"] = treated.cells.groups
        self.estimator_.fit(self._fed(training.matrix(treated, self.form_)), treated.cells.labels, **extras)
        return self

    def predict_proba(self, X: Any) -> Floats:
        X = pd.DataFrame(X).rename(columns=str)
        if self.encoder_ is not None:
            X = self.encoder_.expand(self.encoder_.code(X))
        return np.asarray(self.estimator_.predict_proba(self._fed(X)))

    def predict(self, X: Any) -> Any:
        """The second class exactly where its probability is above one half."""
        return self.classes_[(self.predict_proba(X)[:, 1] > 0.5).astype(int)]

    def _fed(self, matrix: Matrix) -> Matrix:
        takes_sparse = self.estimator_.__sklearn_tags__().input_tags.sparse
        return matrix.toarray() if sparse.issparse(matrix) and not takes_sparse else matrix
