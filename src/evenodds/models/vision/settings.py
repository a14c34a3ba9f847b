"""The options of `VGG16Classifier`, checked, with each mode's defaults filled in."""

from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from evenodds._support.lookup import unknown
from evenodds.errors import InputError

MODES = ("auto", "head", "fast", "paper")
PAPER_VALIDATION = 2 / 7  # of the training rows, which with 30% for testing makes the split 50/20/30


@dataclass(frozen=True)
class Defaults:
    epochs: int
    batch_size: int
    learning_rate: float
    frozen_blocks: int
    validation: float
    fewest_steps: int = 0  # a small set gets more epochs


DEFAULTS = {
    "fast": Defaults(8, 50, 2e-4, 3, 0.15, fewest_steps=200),
    "paper": Defaults(30, 150, 1e-3, 0, PAPER_VALIDATION),
}
_RANGES: dict[str, tuple[type, float, float]] = {
    "size": (Integral, 32, 1024),
    "epochs": (Integral, 1, 10_000),
    "batch_size": (Integral, 1, 65_536),
    "frozen_blocks": (Integral, 0, 5),
    "learning_rate": (Real, 1e-9, 10),
    "validation": (Real, 0.01, 0.9),
    "memory_gb": (Real, 0, 1e6),
    "checkpoint_seconds": (Real, 0, float("inf")),
}
_REQUIRED = ("size", "checkpoint_seconds")


def check_options(options: dict[str, Any]) -> None:
    if options["mode"] not in MODES:
        raise unknown("mode", options["mode"], MODES)
    for name, (kind, low, high) in _RANGES.items():
        value = options[name]
        if value is None and name not in _REQUIRED:
            continue
        if isinstance(value, bool) or not isinstance(value, kind) or not low <= options[name] <= high:
            wanted = "a whole number" if kind is Integral else "a number"
            raise InputError(f"{name} is {value!r}, but must be {wanted} from {low:g} to {high:g}.")
    for name in ("compile", "equalize"):
        if options[name] not in (True, False):
            raise InputError(f"{name} is {options[name]!r}, but must be true or false.")
    if not isinstance(options["weights"], str | Path | None):
        raise InputError(f"weights is {options['weights']!r}, but must name a file of pretrained weights.")
