"""Reads what the stages have left in a workspace."""

import hashlib
import json
import pickle
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from evenodds._support.files import read_json
from evenodds.auditing.outcomes import Outcomes
from evenodds.config import Settings
from evenodds.ingest.ingested import Ingested, Side
from evenodds.promotion.dossier import Dossier
from evenodds.workspace import Workspace


@dataclass(frozen=True)
class Results:
    workspace: Workspace

    @property
    def settings(self) -> Settings:
        return self.workspace.settings

    @cached_property
    def ingested(self) -> Ingested:
        return Ingested(self.workspace.output("ingest"))

    @cached_property
    def dossiers(self) -> dict[str, Dossier]:
        return dict(pickle.loads((self.workspace.output("evaluate") / "dossiers.pickle").read_bytes()))

    @cached_property
    def data_hash(self) -> str:
        """DVC's hash of the ingested data."""
        return str(YAML(typ="safe").load(self.workspace.root / "dvc.lock")["stages"]["ingest"]["outs"][0]["md5"])

    @cached_property
    def code_hash(self) -> str:
        stamps = sorted(self.workspace.output("probe").glob("[!.]*.json"))
        return _hash([read_json(path)["code"] for path in stamps])

    @cached_property
    def run_key(self) -> str:
        """The same for two runs with the same data, settings, code and models."""
        models = [self.model_key(name) for name in self.settings.candidates]
        return _hash([self.settings.model_dump(mode="json"), self.code_hash, models])

    @cached_property
    def attempt_key(self) -> str:
        """The same for runs that try the same thing again, on other rows or with another seed."""
        settings = self.settings.model_dump(mode="json", by_alias=True)
        ingest = {key: settings["ingest"][key] for key in ("label", "sensitive", "drop", "sensitive_as_features")}
        return _hash([ingest, settings["train"]["candidates"], settings["evaluate"], settings["promote"]["metric"]])

    def model_key(self, name: str) -> str:
        """The same for two models that were trained alike on the same data and score alike."""
        candidate = self.settings.candidates[name].model_dump(mode="json")
        return _hash([self.data_hash, candidate, self.read("train", "fits.json")[name]["scores_hash"]])

    def model_file(self, name: str) -> Path:
        return self.workspace.output("train") / f"{name}.model"

    def read(self, stage: str, file: str) -> Any:
        return read_json(self.workspace.output(stage) / file)

    def outcomes(self, name: str, side: str, twin: bool = False) -> Outcomes:
        """On the side `test`, `train`, or `selection`: the training rows as scored by models that held them out."""
        rows: Side = "test" if side == "test" else "train"
        with np.load(self.workspace.output("train") / f"{name}.npz") as saved:
            scores = saved[f"twin_{side}" if twin else side]
        outcomes = Outcomes.scored(self.ingested.cells(rows), scores, self.ingested.people(rows))
        scored = ~np.isnan(scores)
        return outcomes if scored.all() else outcomes.take(scored)


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
