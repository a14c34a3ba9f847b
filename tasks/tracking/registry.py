"""Versions of the registered model, and the alias `champion`.

Setting the alias is the one step that ships a model, and it comes last. Whatever is killed before it leaves the
champion as it was. Each promoted version names the one that it replaced, which gives the line of champions.
"""

import json
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mlflow.artifacts import download_artifacts
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion as ModelVersion
from mlflow.exceptions import MlflowException

from evenodds._support.files import read_json
from evenodds.errors import InputError, PassingError
from evenodds.tasks.tracking.store import FORMAT, Store

ALIAS = "champion"


@dataclass(frozen=True)
class Registry:
    store: Store

    def champion(self) -> ModelVersion | None:
        try:
            number = self.store.client.get_registered_model(self.store.name).aliases.get(ALIAS)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        return None if number is None else self.store.client.get_model_version(self.store.name, str(number))

    def required_champion(self) -> ModelVersion:
        if (champion := self.champion()) is None:
            raise InputError(
                "There is no champion yet. Run `evenodds run`; `evenodds status` shows what was held back."
            )
        return champion

    def versions(self) -> dict[int, ModelVersion]:
        """Every version by number, newest first."""
        found: list[ModelVersion] = []
        token = None
        while True:
            page = self.store.client.search_model_versions(f"name = '{self.store.name}'", page_token=token)
            found += page
            if not (token := page.token):
                return {int(version.version): version for version in sorted(found, key=lambda v: -int(v.version))}

    def version(self, number: int) -> ModelVersion:
        if number not in (versions := self.versions()):
            raise InputError(f"There is no version {number}. `evenodds status` lists the versions.")
        return versions[number]

    def version_of(self, model_key: str) -> ModelVersion | None:
        """The newest version that holds this very model."""
        return next((v for v in self.versions().values() if v.tags.get("model_key") == model_key), None)

    def lineage(self) -> list[ModelVersion]:
        """The champion, the one that it replaced, and so on."""
        champion, versions = self.champion(), self.versions()
        line, number = [], int(champion.version) if champion else 0
        while version := versions.pop(number, None):
            line.append(version)
            number = int(version.tags.get("replaced") or 0)
        return line

    def record(self, run: Run, tags: Mapping[str, str], description: str) -> ModelVersion:
        """The version for a candidate's run, with the gate's evidence. The same model is never added twice."""
        client, name = self.store.client, self.store.name
        same = self.version_of(tags["model_key"])
        # A past champion's record is history. If its model comes round again, that is a new version.
        if (
            same is None
            or same.version in {version.version for version in self.lineage()}
            or "rolled_back" in same.tags
        ):
            if not client.search_registered_models(f"name = '{name}'"):
                client.create_registered_model(name, description=f"The alias `{ALIAS}` is the shipped model.")
            model_id, tags = run.data.tags["model_id"], {"evenodds.format": FORMAT, **tags}
            return client.create_model_version(
                name, f"models:/{model_id}", run.info.run_id, dict(tags), description=description, model_id=model_id
            )
        for key in same.tags.keys() - tags.keys():
            if key.startswith("gate."):
                client.delete_model_version_tag(name, str(same.version), key)
        self.tag(same, tags)
        return client.update_model_version(name, str(same.version), description)

    def tag(self, version: ModelVersion, tags: Mapping[str, str]) -> None:
        for key, value in tags.items():
            if version.tags.get(key) != value:
                self.store.client.set_model_version_tag(self.store.name, str(version.version), key, value)

    def crown(self, version: ModelVersion, instead_of: ModelVersion | None) -> None:
        """Move the alias, unless someone who shares this registry moved it first."""
        current = self.champion()
        if (current and str(current.version)) != (instead_of and str(instead_of.version)):
            raise PassingError("The champion changed while this model was being judged. Run again.")
        self.store.client.set_registered_model_alias(self.store.name, ALIAS, str(version.version))

    def model(self, version: ModelVersion) -> Any:
        """The version's `ShippedModel`, run by the evenodds that is installed now."""
        from evenodds.shipped import ShippedModel
        from evenodds.tasks.tracking.models import MODEL_FILE

        with self.files(version) as folder:
            sys.path.append(str(folder / "code"))  # last, so that only a user's own model class is taken from there
            try:
                return ShippedModel.load(folder / "data" / MODEL_FILE)
            finally:
                sys.path.remove(str(folder / "code"))

    @contextmanager
    def files(self, version: ModelVersion) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(download_artifacts(f"models:/{self.store.name}/{version.version}", dst_path=folder))

    @contextmanager
    def run_file(self, version: ModelVersion, path: str, run_id: str | None = None) -> Iterator[Path]:
        """An artifact of the retraining that made the version, or of another run."""
        with tempfile.TemporaryDirectory() as folder:
            yield Path(self.store.client.download_artifacts(run_id or version.tags["parent_run"], path, folder))

    def run_json(self, version: ModelVersion, path: str, run_id: str | None = None) -> Any:
        with self.run_file(version, path, run_id) as file:
            return read_json(file)


def describe(version: ModelVersion) -> dict[str, Any]:
    """A version's record, for `status` and the report."""
    tags = version.tags
    return {
        "version": int(version.version),
        "created": datetime.fromtimestamp(version.creation_timestamp / 1000, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "candidate": tags.get("candidate"),
        "decision": "rolled back" if "rolled_back" in tags else tags.get("decision"),
        "verdict": tags.get("verdict"),
        "data_hash": tags.get("data_hash"),
        "metrics": json.loads(tags.get("metrics", "{}")),
        "reason": tags.get("reason"),
    }
