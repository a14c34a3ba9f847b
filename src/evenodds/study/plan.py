"""From what the user asks for to the arms and repeats of each data set."""

from dataclasses import dataclass, field, replace
from typing import Any

from evenodds._support.lookup import imported, unknown
from evenodds.datasets import RECIPES
from evenodds.errors import InputError
from evenodds.models import IMAGE_MODEL, MODELS, model_path, reads_images
from evenodds.study import PRESETS
from evenodds.study.design import Arm, Preset
from evenodds.treatments import parse_chain

WORKSPACE = "workspace"
IMAGE_REPEATS = 10
MAX_REPEATS = 10_000


@dataclass(frozen=True)
class Request:
    """The options of `evenodds study`. What is left empty comes from the preset."""

    preset: str = "fairbalance"
    datasets: tuple[str, ...] = ()
    treatments: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    equalize: bool = False
    repeats: int | None = None
    seed: int = 0
    withhold_sensitive: bool = False

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise unknown("preset", self.preset, PRESETS)
        for name in self.datasets:
            if name != WORKSPACE and name not in RECIPES:
                raise unknown("data set", name, [*RECIPES, WORKSPACE])
        if self.repeats is not None and not 1 <= self.repeats <= MAX_REPEATS:
            raise InputError(f"--repeats must be from 1 to {MAX_REPEATS:,}, not {self.repeats:,}.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}.")
        for model in self.models:
            model_path(model)
        for name in self.treatments:
            self._named(name)

    @property
    def design(self) -> Preset:
        preset: Preset = imported(PRESETS[self.preset])
        return preset

    @property
    def names(self) -> tuple[str, ...]:
        """The data sets to run."""
        return self.datasets or self.design.datasets

    def repeats_on(self, images: bool, fixed_split: bool) -> int:
        return 1 if fixed_split else self.repeats or (IMAGE_REPEATS if images else self.design.repeats)

    def arms_on(self, dataset: str, images: bool) -> tuple[Arm, ...]:
        arms = [self._named(name) for name in self.treatments] or [
            arm
            for arm in self.design.arms
            if (not arm.only or dataset in arm.only) and not (images and parse_chain(arm.treatment)[0])
        ]
        for model in self.models:
            if model in MODELS and reads_images(model) != images:
                kind = "images" if images else "a table"
                raise InputError(f"The model {model!r} cannot read {kind}, which {dataset!r} is. Change --model.")
        if models := self.models or ((IMAGE_MODEL,) if images else ()):
            arms = [_with_model(arm, model, len(models) > 1) for model in models for arm in arms]
        arms = [replace(arm, options={**arm.options, **self.options}) for arm in arms]
        if self.equalize:
            arms += [replace(arm, name=f"{arm.name}+equalize", equalize=True) for arm in arms]
        return tuple(arms)

    def _named(self, name: str) -> Arm:
        """The preset's arm of that name, or else its first arm with that chain of treatments."""
        arms = self.design.arms
        if found := next((arm for arm in arms if arm.name == name), None):
            return found
        parse_chain(name)
        return replace(arms[0], name=name, treatment=name)


def _with_model(arm: Arm, model: str, named: bool) -> Arm:
    name = f"{model}:{arm.name}" if named else arm.name
    return replace(arm, name=name, model=model, options=arm.options if model == arm.model else {})
