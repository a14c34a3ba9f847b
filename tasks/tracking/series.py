"""Monitoring as one MLflow run per champion, with one step per check."""

from collections.abc import Mapping
from pathlib import Path

from evenodds.tasks.tracking.store import Store, safe_key

_EXPERIMENT = "-monitor"


def log_check(store: Store, version: int, metrics: Mapping[str, float], details: Path) -> str:
    """Add a step to the version's series, and give a link to it."""
    if found := store.search(f"tags.champion = '{version}'", _EXPERIMENT):
        run = found[0]
    else:
        with store.run(
            f"version {version}", {"evenodds.kind": "monitor", "champion": str(version)}, _EXPERIMENT
        ) as run:
            pass
    step = int(run.data.metrics.get("checks", 0)) + 1
    store.client.log_artifact(run.info.run_id, str(details), f"checks/{step:05}")
    store.log(
        run.info.run_id,
        metrics={safe_key(name): value for name, value in metrics.items()} | {"checks": step},
        step=step,
    )
    return store.link(run)
