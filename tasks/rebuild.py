"""Retrains a registered version from its recorded data hash and settings, and compares the two."""

import json
import tempfile
from pathlib import Path

import numpy as np

from evenodds.config import parse_settings
from evenodds.errors import EvenoddsError, InputError
from evenodds.shipped import decide
from evenodds.tasks import train, weight
from evenodds.tasks.tracking.registry import Registry
from evenodds.tasks.tracking.runs import SETTINGS
from evenodds.tasks.tracking.store import connect
from evenodds.tasks.versioning.pipeline import open_dvc
from evenodds.tasks.versioning.results import Results
from evenodds.tasks.versioning.scaffold import render_settings
from evenodds.workspace import Workspace


def rebuild(workspace: Workspace, number: int | None, out: Path | None) -> str:
    """Say how the rebuilt model compares. Neither the workspace nor the registry is changed."""
    if out is not None and out.exists():
        raise InputError(f"{out} exists already. Give a new folder.")
    with connect(workspace.home, workspace.settings.name) as store:
        registry = Registry(store)
        version = registry.required_champion() if number is None else registry.version(number)
        registered, settings = registry.model(version), parse_settings(registry.run_json(version, SETTINGS))
        recorded = store.client.get_run(version.tags["parent_run"]).data.tags
    name, data_hash = version.tags["candidate"], version.tags["data_hash"]
    only = settings.train.model_copy(update={"candidates": {name: settings.candidates[name]}})

    with tempfile.TemporaryDirectory() as temporary:
        copy = Workspace(out.resolve() if out else Path(temporary))
        _fetch(workspace.root, data_hash, copy.output("ingest"))
        (copy.root / "params.yaml").write_text(render_settings(settings.model_copy(update={"train": only})), "utf-8")
        weight.run(copy)
        train.run(copy)
        results = Results(copy)
        rebuilt = np.asarray(results.outcomes(name, "test").scores)
        rows = results.ingested.dataset("test").features
        original = registered.score(registered.with_files(rows, copy.root))

    built = f"Version {version.version}, rebuilt from the data {data_hash},"
    if differing := int((decide(rebuilt) != decide(original)).sum()):
        raise EvenoddsError(
            f"{built} decides {differing:,} of {len(rows):,} test rows differently. It was first trained with "
            f"evenodds {recorded['evenodds_version']}, code {recorded['code_hash']}; its artifacts list the packages."
        )
    apart = np.abs(rebuilt - original).max()
    return f"{built} gives the same decision on all {len(rows):,} test rows (scores differ by at most {apart:.1g})."


def _fetch(root: Path, data_hash: str, folder: Path) -> None:
    """Copy a folder, by its hash, out of DVC's cache or else its remote."""
    with open_dvc(root) as repo:
        stores = [repo.cache.local, *([repo.cloud.get_remote_odb()] if repo.config["core"].get("remote") else [])]
        store = next((store for store in stores if store.exists(data_hash)), None)
        if store is None:
            raise InputError(f"The data {data_hash} is in neither DVC's cache nor its remote. Ask for a `dvc push`.")
        for entry in json.loads(store.fs.cat_file(store.oid_to_path(data_hash))):
            target = folder / entry["relpath"]
            target.parent.mkdir(parents=True, exist_ok=True)
            holder = store if store.exists(entry["md5"]) else stores[-1]
            holder.fs.get_file(holder.oid_to_path(entry["md5"]), str(target))
