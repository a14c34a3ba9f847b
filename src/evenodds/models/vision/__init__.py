"""VGG-16 on a column of images. torch loads only when a model is fitted or asked to predict."""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from evenodds.errors import InputError
from evenodds.lookup import imported

if TYPE_CHECKING:
    from evenodds.models.vision.classifier import VGG16Classifier

__all__ = ["CANDIDATES", "VGG16Classifier", "follows", "require"]

# What `evenodds init` proposes to compare on images.
CANDIDATES: dict[str, dict[str, Any]] = {
    "baseline": {"model": "vgg16", "treatment": "none"},
    "fairbalance": {"model": "vgg16", "treatment": "fairbalance"},
    "equalized": {"model": "vgg16", "treatment": "fairbalance", "equalize": True},
}


def require(*modules: str) -> None:
    """Raise an `InputError` that names the `vision` extra, unless these modules are installed."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"Images need the `vision` extra, and this environment lacks {', '.join(missing)}. "
            "Install it from a checkout of evenodds: pip install '.[vision]'"
        )


def follows() -> bool:
    """Whether torchrun started this process as other than the first. It then helps to train, and writes no results."""
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("RANK", "0") != "0"


def __getattr__(name: str) -> Any:
    # The ingest stage imports `images` from this package, and must start without scikit-learn.
    if name != "VGG16Classifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return imported(f"{__name__}.classifier:{name}")
