"""Fits every candidate, and scores training, held-out and test rows with it."""

import hashlib
import sys
import time
from dataclasses import replace

import numpy as np

from evenodds._support.arrays import Floats
from evenodds._support.files import write_json
from evenodds._support.processes import follows
from evenodds.config import Candidate
from evenodds.core.dataset import Dataset
from evenodds.errors import InputError
from evenodds.ingest.ingested import Ingested
from evenodds.ingest.training_rows import training_rows
from evenodds.models import make_model
from evenodds.models.privacy import forget_rows, prefer_row_free
from evenodds.shipped import ShippedModel
from evenodds.tables.domain import Domain
from evenodds.tasks import weight
from evenodds.training.classifier import FairClassifier
from evenodds.training.selection import HeldOut
from evenodds.treatments.training import TrainingSet
from evenodds.workspace import Workspace

_BLOCK_VALUES = 2**21


def run(workspace: Workspace) -> None:
    settings, folder = workspace.settings, workspace.output("train")
    sys.path.append(str(workspace.root))  # a model's import path may name a module in the workspace
    models = {name: _unfitted(candidate, settings.train.seed) for name, candidate in settings.candidates.items()}

    ingested = Ingested(workspace.output("ingest"))
    training = TrainingSet(training_rows(ingested, settings.ingest), settings.train.seed)
    weight.restore(training, workspace.output("weight"))
    held_out, selection, seconds = HeldOut(training), {}, {}
    for name, model in models.items():
        start = time.perf_counter()
        try:
            forget_rows(model.fit_training_set(training))
            selection[name] = held_out.scores(model)
        except (ValueError, TypeError) as error:  # how scikit-learn refuses a parameter or the data
            raise InputError(f"The candidate {name!r} could not be trained. {error}") from error
        seconds[name] = time.perf_counter() - start
        if not follows():
            print(f"  fitted {name} in {seconds[name]:.1f} s", flush=True)
    if follows():
        return

    data = training.data
    del training, held_out  # their matrices are most of the memory
    features, test_rows = tuple(ingested.summary["features"]), ingested.dataset("test")
    schema = domain = None
    if not settings.ingest.image:
        domain = Domain.of(data.features)
        schema = domain.trimmed(ingested.schema)
        test_rows = replace(test_rows, features=domain.with_others(test_rows.features))
    train, test = _scores(models, data), _scores(models, test_rows)
    folder.mkdir(parents=True, exist_ok=True)
    fits = {}
    for name, model in models.items():
        np.savez(folder / f"{name}.npz", selection=selection[name], train=train[name], test=test[name])
        shipped = ShippedModel(model, features, schema, tuple(ingested.summary["classes"]), domain)
        shipped.save(folder / f"{name}.model")
        fits[name] = {"seconds": seconds[name], "scores_hash": hashlib.sha256(test[name].tobytes()).hexdigest()}
    write_json(folder / "fits.json", fits)


def _scores(models: dict[str, FairClassifier], data: Dataset) -> dict[str, Floats]:
    """Encoding is most of the cost of scoring, so the models, which have one encoder, share it."""
    scores: dict[str, Floats] = {name: np.empty(len(data)) for name in models}
    step = _BLOCK_VALUES // max(data.features.shape[1], 16)
    for start in range(0, len(data), step):
        block = TrainingSet(data.take(rows := slice(start, start + step)))
        for name, model in models.items():
            if model.encoder_ is not None:
                block.encoder = model.encoder_
            scores[name][rows] = model.scores_of(block.matrix(block.treat("none"), model.form_))
    return scores


def _unfitted(candidate: Candidate, seed: int) -> FairClassifier:
    estimator = prefer_row_free(make_model(candidate.model, candidate.options))
    return FairClassifier(estimator, treatment=candidate.treatment, equalize=candidate.equalize, random_state=seed)
