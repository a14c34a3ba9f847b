"""One fit, in any mode: check the images, train, and fit the last layer on held-out rows."""

import math
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from evenodds._support.arrays import Floats, Ints
from evenodds.core.groups import Cells
from evenodds.errors import InputError
from evenodds.models.vision import tuning
from evenodds.models.vision.cache import fingerprint, vision_folder
from evenodds.models.vision.decision import Decision, Lesson, cross_fitted
from evenodds.models.vision.devices import Device, find_device
from evenodds.models.vision.feeds import Feed
from evenodds.models.vision.holdout import held_out, units_of
from evenodds.models.vision.network import Network, Weights, feature_widths, with_head
from evenodds.models.vision.pictures import Pictures
from evenodds.models.vision.pretrained import load_pretrained
from evenodds.models.vision.ridge import fit_head
from evenodds.models.vision.scorer import Scorer
from evenodds.models.vision.settings import DEFAULTS, PAPER_VALIDATION


@dataclass(frozen=True, eq=False)
class Examples:
    images: "pd.Series[Any]"  # indexed by id
    cells: Cells
    weights: Floats


@dataclass(frozen=True, eq=False)
class Fitted:
    scorer: Scorer
    mode: str
    epoch: int | None
    held: Ints
    log_odds: Floats  # of the held rows


@dataclass(frozen=True, eq=False)
class _Trained:
    scorer: Scorer
    units: Ints
    held: Ints
    outputs: Floats
    epoch: int | None = None


def fit_scorer(rows: Examples, options: dict[str, Any]) -> Fitted:
    """`options` are the classifier's, already checked."""
    device, equalize = find_device(str(options["device"]), together=True), options["equalize"]
    mode = options["mode"] if options["mode"] != "auto" else "head" if device.is_cpu else "fast"
    lesson = Lesson.of(rows.cells, rows.weights, equalize, as_weighted=mode == "paper")
    pretrained = load_pretrained(options["weights"], dense=mode == "paper")
    try:
        with device.borrowed(autotune=options["compile"]):
            if mode == "head":
                trained = _fit_head(rows, lesson, pretrained, options, device)
            else:
                trained = _fine_tune(rows, lesson, pretrained, options | {"mode": mode}, device)
    except torch.OutOfMemoryError as error:
        raise InputError(f"The device {device.place} ran out of memory. Lower batch_size or memory_gb.") from error

    scorer, held = trained.scorer, trained.held
    scorer.wanted = "cpu" if options["device"] == "cpu" else "auto"
    if mode == "paper" and not equalize:
        scorer.decision, log_odds = Decision(np.ones(1)), trained.outputs[:, 0]
    else:
        given = trained.outputs, rows.cells.take(held), rows.weights[held], lesson, equalize
        scorer.decision, log_odds = Decision.fit(*given), cross_fitted(*given, trained.units[held])
    return Fitted(scorer, mode, trained.epoch, held, log_odds)


def _fit_head(rows: Examples, lesson: Lesson, pretrained: Weights, options: dict[str, Any], device: Device) -> _Trained:
    scorer = Scorer(pretrained, options["size"], device)
    pictures = Pictures(rows.images.tolist(), scorer.size, scorer.cache)
    units = units_of(rows.images.index, pictures.digests, options["random_state"])
    if device.processes > 1:  # each fills its part of the cache, which all then read
        for _ in scorer.features(pictures, np.arange(device.rank, len(pictures), device.processes)):
            pass
        device.wait_for_all()
    read, widths = partial(scorer.features, pictures), feature_widths(pretrained, scorer.size)
    names = [scorer.cache.name + digest for digest in pictures.digests]
    scorer.head, held, outputs = fit_head(read, names, widths, lesson.targets, lesson.weights, units)
    return _Trained(scorer, units, held, outputs)


def _fine_tune(
    rows: Examples, lesson: Lesson, pretrained: Weights, options: dict[str, Any], device: Device
) -> _Trained:
    size, seed, paper = options["size"], options["random_state"], options["mode"] == "paper"
    if paper and pretrained["dense0_weight"].shape[1] != feature_widths(pretrained, size)[-1]:
        raise InputError(f"The wide layers of the mode 'paper' do not take a size of {size}. Leave size out.")
    defaults = DEFAULTS[options["mode"]]
    if options["equalize"]:  # it learns from the held-out rows alone
        defaults = replace(defaults, validation=PAPER_VALIDATION)
    given = {field.name: options[field.name] for field in fields(defaults) if options.get(field.name) is not None}
    chosen = replace(defaults, **given)

    pictures = Pictures(rows.images.tolist(), size)
    units = units_of(rows.images.index, pictures.digests, seed)
    held = held_out(rows.cells, units, chosen.validation)
    steps = max(1, (len(pictures) - len(held)) // chosen.batch_size)
    epochs = options["epochs"] or max(chosen.epochs, math.ceil(chosen.fewest_steps / steps))
    schedule = tuning.Schedule(paper, epochs, chosen.batch_size, chosen.learning_rate, seed, options["compile"])
    # Named by all that decides the result, so that only the very same fit resumes from it.
    arrays = [
        np.array(pictures.digests),
        lesson.targets,
        lesson.weights,
        held,
        *(t.numpy() for t in pretrained.values()),
    ]
    name = fingerprint(arrays, tuning.FORMAT, schedule, size, chosen.frozen_blocks, device.processes, device.place.type)

    network = Network(with_head(pretrained, size, lesson.targets.shape[1], seed), chosen.frozen_blocks)
    feed = Feed(pictures, device, device.room if options["memory_gb"] is None else options["memory_gb"] * 2**30)
    trainer, checkpoint = tuning.Trainer(network, schedule, device), vision_folder("checkpoints") / f"{name}.pt"
    epoch = tuning.tune(trainer, feed, lesson, held, checkpoint, options["checkpoint_seconds"])
    outputs = tuning.outputs_of(network, feed.batches(held, device.scoring_batch), device)
    return _Trained(Scorer(network.state_dict(), size, device), units, held, outputs, epoch)
