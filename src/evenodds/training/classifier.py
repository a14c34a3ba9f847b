"""The one classifier through which the pipeline, the study and the Python API train."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from evenodds._support.arrays import Floats, Matrix
from evenodds.core.dataset import Dataset
from evenodds.core.groups import Cells, Groups
from evenodds.core.inputs import aligned, class_labels
from evenodds.errors import InputError
from evenodds.training import base_model
from evenodds.training.stacking import Stack, fit_stack
from evenodds.treatments import check_for_images, parse_chain
from evenodds.treatments.training import TrainingSet

_BLOCK_VALUES = 1 << 22  # rows are scored in blocks, so that the extra memory does not grow with them
_MOST_DENSIFIED = 200_000_000
_NOTABLY_UNSEEN = 0.01


class FairClassifier(ClassifierMixin, BaseEstimator):
    """Any binary classifier, trained on treated rows, with the encoder inside.

    Parameters
    ----------
    estimator : a scikit-learn classifier, or a model's name ("logistic", "boosting", "svm"). None is "logistic".
    treatment : a treatment, or a chain such as "fairway+fairbalance".
    equalize : train until every group's true and false positive rates agree. The treatment then says what to
        keep: "reweighing" and "none" keep accuracy, and "fairbalance" keeps balanced accuracy.
    random_state : seeds the treatments, the folds, and an estimator that has no seed of its own.

    Attributes
    ----------
    classes_ : the two labels, sorted. The second is the one whose probability decides.
    estimator_ : the fitted base model. With `equalize` it is the first of `stack_.models`.
    """

    __metadata_request__fit: ClassVar = {"sensitive_features": True}

    def __init__(
        self, estimator: Any = None, treatment: str = "fairbalance", equalize: bool = False, random_state: Any = 0
    ) -> None:
        self.estimator = estimator
        self.treatment = treatment
        self.equalize = equalize
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None) -> Self:
        """Groups are the combinations of the columns of `sensitive_features`. They are inputs only if X has them."""
        if y is None:
            raise InputError("FairClassifier requires y to be passed, but the target y is None.")
        X, y, sensitive_features = aligned(X=_table(X), y=y, sensitive_features=sensitive_features)
        validate_data(self, X, skip_check_array=True)
        labels, classes = class_labels(y)
        if sensitive_features is None:
            warnings.warn(
                "fit was given no sensitive_features, so all rows are one group and nothing is made fair. In a "
                "Pipeline or a search, call sklearn.set_config(enable_metadata_routing=True) and pass them to fit.",
                stacklevel=2,
            )
        groups = Groups.of(np.zeros(len(labels), int) if sensitive_features is None else sensitive_features)
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        table = _frame(X).reset_index(drop=True)  # a caller's index does not hold row ids
        self.fit_training_set(TrainingSet(Dataset(table, Cells(groups, labels)), int(seed)), classes)
        self._columns, self._named = table.columns, isinstance(X, pd.DataFrame)
        return self

    def fit_training_set(self, training: TrainingSet, classes: Any = (0, 1)) -> Self:
        """Fit on rows whose encoding and treatments other fits share. Their labels 0 and 1 stand for `classes`."""
        if not isinstance(self.equalize, bool | np.bool_):
            raise InputError(f"equalize is {self.equalize!r}, but must be True or False.")
        estimator = base_model.unfitted(self.estimator, training.seed, np.asarray(classes).tolist())
        if getattr(estimator, "reads_images", False):
            check_for_images(self.treatment)
        if itself := getattr(estimator, "equalizes_itself", False):
            estimator.set_params(equalize=self.equalize)
        stacked = self.equalize and not itself
        if parse_chain(self.treatment)[1] and not stacked and not base_model.parameter(estimator, "sample_weight"):
            raise InputError(
                f"{type(estimator).__name__} takes no sample weights, which the treatment {self.treatment!r} needs. "
                "Turn on equalize, which works with any classifier, or use the treatment fair-smote."
            )
        self.form_ = base_model.input_form(estimator)
        self.encoder_ = training.encoder if stacked or self.form_ != "raw" else None
        self.stack_: Stack | None = fit_stack(estimator, training, self.treatment) if stacked else None
        self.estimator_ = (
            self.stack_.models[0]
            if self.stack_
            else base_model.fit(estimator, training, training.treat(self.treatment))
        )
        self.classes_ = np.asarray(classes)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`. A row's result does not depend on the other rows."""
        check_is_fitted(self, "estimator_")
        table = self._rows_to_score(X)
        chances = np.empty((len(table), 2))
        step = max(1, _BLOCK_VALUES // max(table.shape[1], 16))
        for start in range(0, len(table), step):
            block: Matrix = table.iloc[start : start + step]
            if self.encoder_ is not None and self.form_ != "raw":
                block = self.encoder_.code(block)
                self._warn_of_unseen(block)
                block = self.encoder_.expand(block) if self.form_ == "expanded" else block
            chances[start : start + step, 1] = self.scores_of(block)
        chances[:, 0] = 1 - chances[:, 1]
        return chances

    def predict(self, X: Any) -> Any:
        """The second class exactly where its probability is above one half."""
        second = self.predict_proba(X)[:, 1] > 0.5
        return self.classes_[second.astype(int)]

    def scores_of(self, matrix: Matrix) -> Floats:
        """The second class's probability, for rows that are already in the form that the base model takes."""
        if self.stack_ is None or self.encoder_ is None:
            return base_model.probabilities(self.estimator_, matrix)
        coded = self.encoder_.code(matrix) if self.form_ == "raw" else matrix
        return self.stack_.probabilities(matrix, matrix if self.form_ == "expanded" else self.encoder_.expand(coded))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _rows_to_score(self, X: Any) -> pd.DataFrame:
        """Named columns are found by name, in any order. Others are taken by position."""
        if not hasattr(self, "n_features_in_"):
            return pd.DataFrame(X)
        X = _table(X, fewest_rows=0)
        if self._named and isinstance(X, pd.DataFrame):
            X = X.rename(columns=str)
            if absent := [name for name in self._columns if name not in X.columns]:
                raise InputError(f"X lacks the column {absent[0]!r}, which training had.")
            return pd.DataFrame(X[self._columns])
        validate_data(self, X, reset=False, skip_check_array=True)
        return _frame(X).set_axis(self._columns, axis=1)

    def _warn_of_unseen(self, coded: Floats) -> None:
        if self.encoder_ is None or not hasattr(self, "n_features_in_"):
            return
        for field, column in zip(self.encoder_.fields, coded.T, strict=True):
            if field.categories and not field.part and (share := np.isnan(column).mean()) > _NOTABLY_UNSEEN:
                message = f"{share:.0%} of the values of {field.name!r} are new or missing, and count as unknown."
                warnings.warn(message, stacklevel=3)


def _table(X: Any, fewest_rows: int = 1) -> Any:
    """A DataFrame as it is, and anything else as a two-dimensional array."""
    if isinstance(X, pd.DataFrame):
        if not X.shape[1] or len(X) < fewest_rows:
            raise InputError(f"X is empty: its shape is {X.shape}.")
        return X
    if sparse.issparse(X):
        if np.prod(X.shape, dtype=float) > _MOST_DENSIFIED:
            raise InputError(
                f"X is sparse with shape {X.shape}, and the limit is {_MOST_DENSIFIED:,} values. "
                "Pass the table before one-hot encoding: FairClassifier encodes categories itself."
            )
        X = X.toarray()
    mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"  # NumPy would turn the numbers to text
    return check_array(
        np.array(X, dtype=object) if mixed else X, dtype=None, ensure_all_finite=False, ensure_min_samples=fewest_rows
    )


def _frame(X: Any) -> pd.DataFrame:
    return pd.DataFrame(X, copy=False).infer_objects().rename(columns=str)
