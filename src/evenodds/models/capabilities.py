"""What a model takes, and what it does itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# What an estimator is fed: the table itself, `Encoder.code` of it, or `Encoder.expand` of that.
Form = Literal["raw", "coded", "expanded"]


@dataclass(frozen=True)
class Capabilities:
    """evenodds' own models state theirs in the attribute `capabilities`. Other estimators' are inferred."""

    form: Form = "expanded"
    most_rows: int | None = None  # more training rows than this teach it nothing, so it gets a sample
    linear: bool = False  # with many rows per coefficient, it scores its own rows as it would new ones
    reads_images: bool = False
    takes_coded_groups: bool = False  # its `sensitive_features` may be a `Groups`, where others need an array
    # It is too costly to fit once per fold. It takes `equalize` itself, and scores rows that it held out.
    holds_out_rows: bool = False
    # The parameters that switch off a fairness constraint of its own. Empty if none is on.
    unconstrained: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, estimator: Any) -> "Capabilities":
        # Imported late: the weight stage needs `Form`, and no scikit-learn.
        from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier

        if isinstance(stated := getattr(estimator, "capabilities", None), Capabilities):
            return stated
        return cls(
            form="raw" if _reads_tables(estimator) else "expanded",
            linear=isinstance(estimator, LogisticRegression | RidgeClassifier | SGDClassifier),
        )


def _reads_tables(estimator: Any) -> bool:
    """Whether it reads counts, or has a step that picks columns or encodes categories."""
    from sklearn.compose import ColumnTransformer
    from sklearn.utils import get_tags

    values = estimator.get_params().values()
    steps = [step for step in values if hasattr(step, "__sklearn_tags__") and not isinstance(step, type)]
    return bool(get_tags(estimator).input_tags.positive_only) or any(
        isinstance(step, ColumnTransformer) or get_tags(step).input_tags.categorical for step in steps
    )
