"""Base models by name, and what can be said of one without importing it."""

from collections.abc import Mapping
from typing import Any

from evenodds._support.lookup import imported, unknown
from evenodds.errors import InputError

MODELS = {
    "logistic": "evenodds.models.logistic:Logistic",
    "boosting": "evenodds.models.boosting:Boosting",
    "svm": "evenodds.models.svm:FairSVC",
    "vgg16": "evenodds.models.vision:VGG16Classifier",
}
IMAGE_MODEL = "vgg16"


def model_path(model: str) -> str:
    """`module:name` of a built-in model or of a dotted import path, without importing it."""
    if model in MODELS:
        return MODELS[model]
    module, _, name = model.replace(":", ".").rpartition(".")
    if not module:
        raise unknown("model", model, [*MODELS, "an import path such as sklearn.svm.LinearSVC"])
    return f"{module}:{name}"


def reads_images(model: str) -> bool:
    """Whether this is the built-in image model, by its name or by its import path."""
    return model_path(model) == MODELS[IMAGE_MODEL]


def extra_packages(model: str) -> tuple[str, ...]:
    """The distributions that a built-in model needs to predict, beyond those that all of them need."""
    return ("pillow", "rich", "torch") if reads_images(model) else ()


def input_files(model: str, options: Mapping[str, Any]) -> list[str]:
    """The files that a built-in model's options name, and on whose content its fit depends."""
    if reads_images(model) and options.get("weights"):
        return [str(options["weights"])]
    return []


def make_model(model: str, options: dict[str, Any] | None = None) -> Any:
    """An unfitted scikit-learn classifier, with `options` as its parameters."""
    from sklearn.base import ClassifierMixin

    try:
        kind = imported(model_path(model))
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot import the model {model!r}: {error}") from error
    if not (isinstance(kind, type) and issubclass(kind, ClassifierMixin)):
        raise InputError(f"The model {model!r} is not a scikit-learn classifier.")
    try:
        return kind(**(options or {}))
    except TypeError as error:
        raise InputError(f"The options do not fit the model {model!r}: {error}.") from error
