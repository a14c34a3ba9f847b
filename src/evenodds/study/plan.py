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
        if fixed_split:
            return 1
        return self.repeats or (IMAGE_REPEATS if images else self.design.repeats)

    def arms_on(self, dataset: str, images: bool) -> tuple[Arm, ...]:
        arms = [self._named(name) for name in self.treatments] or self._presets_arms(dataset, images)
        for model in self.models:
            if model in MODELS and reads_images(model) != images:
                kind = "images" if images else "a table"
                raise InputError(f"The model {model!r} cannot read {kind}, which {dataset!r} is. Change --model.")
        models = self.models
        if images and not models:
            models = (IMAGE_MODEL,)
        if models:
            arms = [_with_model(arm, model, named=len(models) > 1) for model in models for arm in arms]
        arms = [replace(arm, options={**arm.options, **self.options}) for arm in arms]
        if self.equalize:
            arms += [replace(arm, name=f"{arm.name}+equalize", equalize=True) for arm in arms]
        return tuple(arms)

    def _presets_arms(self, dataset: str, images: bool) -> list[Arm]:
        arms = [arm for arm in self.design.arms if not arm.only or dataset in arm.only]
        if images:
            return [arm for arm in arms if _only_weights(arm)]
        return arms

    def _named(self, name: str) -> Arm:
        """The preset's arm of that name, or else its first arm with that chain of treatments."""
        for arm in self.design.arms:
            if arm.name == name:
                return arm
        parse_chain(name)
        return replace(self.design.arms[0], name=name, treatment=name)


def _only_weights(arm: Arm) -> bool:
    row_treatments, _ = parse_chain(arm.treatment)
    return not row_treatments


def _with_model(arm: Arm, model: str, named: bool) -> Arm:
    name = f"{model}:{arm.name}" if named else arm.name
    return replace(arm, name=name, model=model, options=arm.options if model == arm.model else {})
