"""Fits every candidate, and scores training, held-out and test rows with it."""

import hashlib
import sys
import time

import numpy as np

from evenodds.classifier import FairClassifier
from evenodds.config import Candidate
from evenodds.errors import InputError
from evenodds.files import write_json
from evenodds.ingested import Ingested
from evenodds.models import make_model
from evenodds.selection import HeldOut
from evenodds.shipped import ShippedModel
from evenodds.tasks import weight
from evenodds.treatments.training import TrainingSet
from evenodds.workspace import Workspace


def run(workspace: Workspace) -> None:
    settings, folder = workspace.settings, workspace.output("train")
    sys.path.append(str(workspace.root))  # a model's import path may name a module in the workspace
    models = {name: _unfitted(candidate, settings.train.seed) for name, candidate in settings.candidates.items()}

    ingested = Ingested(workspace.output("ingest"))
    training, test = TrainingSet(ingested.dataset("train"), settings.train.seed), ingested.dataset("test")
    weight.restore(training, workspace.output("weight"))
    held_out = HeldOut(training)
    features = tuple(ingested.summary["features"])
    schema = None if settings.ingest.image else ingested.schema.select(features)

    folder.mkdir(parents=True, exist_ok=True)
    fits = {}
    for name, model in models.items():
        start = time.perf_counter()
        try:
            selection = held_out.scores(model.fit_training_set(training))
        except (ValueError, TypeError) as error:  # how scikit-learn refuses a parameter or the data
            raise InputError(f"The candidate {name!r} could not be trained. {error}") from error
        seconds = time.perf_counter() - start
        scores = {
            "train": model.predict_proba(training.data.features)[:, 1],
            "test": model.predict_proba(test.features)[:, 1],
        }
        np.savez(folder / f"{name}.npz", selection=selection, train=scores["train"], test=scores["test"])
        ShippedModel(model, features, schema, tuple(ingested.summary["classes"])).save(folder / f"{name}.model")
        fits[name] = {"seconds": seconds, "scores_hash": hashlib.sha256(scores["test"].tobytes()).hexdigest()}
        print(f"  fitted {name} in {seconds:.1f} s", flush=True)
    write_json(folder / "fits.json", fits)


def _unfitted(candidate: Candidate, seed: int) -> FairClassifier:
    estimator = make_model(candidate.model, candidate.options)
    return FairClassifier(estimator, treatment=candidate.treatment, equalize=candidate.equalize, random_state=seed)
