"""Retrains a registered version from its recorded data hash and settings, and compares the two."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from evenodds._support.files import make_private, replacing, write_json
from evenodds.config import parse_settings
from evenodds.core.target import Target
from evenodds.errors import EvenoddsError, InputError
from evenodds.ingest.ingested import GROUP, Ingested
from evenodds.tasks import train, weight
from evenodds.tasks.tracking.artifacts import PROFILE, SETTINGS
from evenodds.tasks.tracking.registry import Registry
from evenodds.tasks.tracking.store import connect
from evenodds.tasks.versioning.repository import fetch_data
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
        levels = registry.run_json(version, PROFILE)["levels"]
        recorded = store.client.get_run(version.tags["parent_run"]).data.tags
    name, data_hash = version.tags["candidate"], version.tags["data_hash"]
    only = settings.train.model_copy(update={"candidates": {name: settings.candidates[name]}})

    with tempfile.TemporaryDirectory() as temporary:
        copy = Workspace(out.resolve() if out else Path(temporary))
        copy.root.mkdir(parents=True, exist_ok=True)
        make_private(copy.root)
        if not fetch_data(workspace.root, data_hash, copy.output("ingest")):
            raise InputError(f"The data {data_hash} is in neither DVC's cache nor its remote. Ask for a `dvc push`.")
        _regroup(copy.output("ingest"), levels)
        (copy.root / "params.yaml").write_text(render_settings(settings.model_copy(update={"train": only})), "utf-8")
        with registered.own_code():
            weight.run(copy)
            train.run(copy)
        results = Results(copy)
        rebuilt = np.asarray(results.outcomes(name, "test").scores)
        rows = results.ingested.dataset("test").features
        original = registered.score(registered.with_files(rows, copy.root))

    built = f"Version {version.version}, rebuilt from the data {data_hash},"
    if differing := int((Target.decide(rebuilt) != Target.decide(original)).sum()):
        raise EvenoddsError(
            f"{built} decides {differing:,} of {len(rows):,} test rows differently. It was first trained with "
            f"evenodds {recorded['evenodds_version']}, code {recorded['code_hash']}; its artifacts list the packages."
        )
    apart = np.abs(rebuilt - original).max()
    return f"{built} gives the same decision on all {len(rows):,} test rows (scores differ by at most {apart:.1g})."


def _regroup(folder: Path, levels: list[list[str]]) -> None:
    """Give a copy of the data the groups that its version saw. The first release merged small ones into a last one."""
    summary = Ingested(folder).summary
    if summary["groups"]["levels"] == levels:
        return
    pool = len(levels) - 1
    codes = np.array([levels.index(level) if level in levels else pool for level in summary["groups"]["levels"]])
    for path in folder.glob("*.parquet"):
        table = pq.read_table(path)
        merged = pa.array(codes[table[GROUP].to_numpy()], pa.int16())
        with replacing(path) as draft:
            pq.write_table(table.set_column(table.column_names.index(GROUP), GROUP, merged), draft)
    write_json(folder / "summary.json", summary | {"groups": summary["groups"] | {"levels": levels, "pooled": []}})
