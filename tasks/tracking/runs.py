"""One parent run per retraining, with one child run per candidate."""

import socket
import subprocess
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mlflow.entities import Dataset, DatasetInput, ViewType
from mlflow.entities import Run as Run

import evenodds
from evenodds import __version__
from evenodds._support.files import to_json
from evenodds.auditing import Audit
from evenodds.promotion.dossier import Dossier
from evenodds.tasks.probe import own_module
from evenodds.tasks.rendering.summary import code_block
from evenodds.tasks.tracking.artifacts import AUDIT, has_model, has_run_file, readable
from evenodds.tasks.tracking.artifacts import PROFILE as PROFILE
from evenodds.tasks.tracking.artifacts import SETTINGS as SETTINGS
from evenodds.tasks.tracking.models import log_model
from evenodds.tasks.tracking.privacy import PER_CELL, remove_row_weights, without_cells
from evenodds.tasks.tracking.store import Store, safe_key
from evenodds.tasks.versioning.results import Results
from evenodds.workspace import Workspace

RETRAINING = "tags.`evenodds.kind` = 'retrain'"


def logged_run(store: Store, results: Results) -> Run:
    """The finished run for these results, logged now if the store lacks it or has lost some of its files.

    Runs are found by content and not by a stored id, because DVC can restore outputs from long ago or from a
    colleague, with no stage running.
    """
    remove_row_weights(store)
    same = f"{RETRAINING} AND tags.`evenodds.key` = '{results.run_key}'"
    finished = store.search(f"{same} AND attributes.status = 'FINISHED'")
    if finished and _is_whole(store, finished[0], results):
        return finished[0]
    _close_abandoned(store, results.workspace)
    tags = _tags(results.workspace) | {"data_hash": results.data_hash, "code_hash": results.code_hash}
    stamp = _now()
    with store.run(f"retrain {stamp}", {"evenodds.kind": "retrain", "evenodds.key": results.run_key, **tags}) as parent:
        _log_parent(store, parent.info.run_id, results)
        for name in results.settings.candidates:
            child_tags = {"mlflow.parentRunId": parent.info.run_id, "evenodds.kind": "candidate", "candidate": name}
            with store.run(f"{name} {stamp}", {**tags, **child_tags}) as child:
                _log_candidate(store, child, results, name)
    return store.client.get_run(parent.info.run_id)


def candidate_run(store: Store, parent: Run, name: str) -> Run:
    return _children(store, parent)[name]


def _children(store: Store, parent: Run) -> dict[str, Run]:
    children = store.client.search_runs(
        [parent.info.experiment_id], f"tags.`mlflow.parentRunId` = '{parent.info.run_id}'", run_view_type=ViewType.ALL
    )
    return {child.data.tags["candidate"]: child for child in children}


def _is_whole(store: Store, parent: Run, results: Results) -> bool:
    children = _children(store, parent)
    for child in map(children.get, results.settings.candidates):
        if not (child and has_run_file(store, child.info.run_id, AUDIT)):
            return False
        if not has_model(store, child.data.tags["model_id"]):
            return False
    return all(has_run_file(store, parent.info.run_id, name) for name in (PROFILE, SETTINGS))


def log_failure(store: Store, workspace: Workspace, stage: str, message: str) -> Run:
    """A failed run, with the settings and, if validation got that far, its results."""
    tags = {
        "evenodds.kind": "retrain",
        "decision": "failed",
        "failed_stage": stage,
        "mlflow.note.content": code_block(without_cells(message, workspace)),
    }
    with store.run(f"retrain {_now()}", {**_tags(workspace), **tags}, status="FAILED") as run:
        _log_settings(store, run.info.run_id, workspace)
        if stage == "validate" and (checks := workspace.output("validate") / "checks.json").exists():
            store.client.log_artifact(run.info.run_id, str(checks), "validation")
    return run


def _log_parent(store: Store, run_id: str, results: Results) -> None:
    workspace, client = results.workspace, store.client
    _log_settings(store, run_id, workspace)
    _log_data(store, run_id, results)
    checks = results.read("validate", "checks.json")["checks"]
    store.log(
        run_id, metrics={"rows": len(results.ingested.cells(None)), "checks_passed": sum(c["success"] for c in checks)}
    )
    client.log_artifact(run_id, str(workspace.output("validate") / "checks.json"), "validation")
    client.log_artifact(run_id, str(workspace.output("weight") / "cells.json"), "weights")
    client.log_artifact(run_id, str(workspace.output("evaluate") / PROFILE))
    client.log_artifact(run_id, str(workspace.reports / "metrics.json"))


def _log_candidate(store: Store, run: Run, results: Results, name: str) -> None:
    workspace, run_id, candidate = results.workspace, run.info.run_id, results.settings.candidates[name]
    dossier, evaluated = results.dossiers[name], workspace.output("evaluate")
    model_id = log_model(store, run, results.model_file(name), candidate, own_module(workspace, candidate.model))
    # Test values carry the plain names, which sort first and keep the compare view short.
    metrics = _judged_metrics(dossier) | {"fit_seconds": results.read("train", "fits.json")[name]["seconds"]}
    for side in ("train", "selection"):
        metrics |= {f"{side}/{metric}": value for metric, value in dossier.audits[side].metrics.items()}
    params = _flat(candidate.model_dump()) | {"seed": results.settings.train.seed, "data_hash": results.data_hash}
    store.log(run_id, params, metrics, {"model_id": model_id, "verdict": dossier.verdict})
    _log_data(store, run_id, results)
    store.client.log_artifact(run_id, str(evaluated / f"{name}.png"), "rates")
    if dossier.frontier is not None:
        store.client.log_artifact(run_id, str(evaluated / f"{name}.frontier.png"), "frontier")
        store.client.log_text(run_id, dossier.frontier.to_csv(index=False), "frontier/points.csv")
    store.client.log_text(run_id, to_json(dossier.cost(), indent=2), "cost.json")
    store.client.log_dict(run_id, results.read("evaluate", f"{name}.json"), AUDIT)
    store.client.log_dict(run_id, {"cells": results.read("weight", "cells.json")[candidate.treatment]}, "weights.json")


def _judged_metrics(dossier: Dossier) -> dict[str, float]:
    """The test rows' figures, then those that the gate judges: the candidate's, and its untreated twin's."""
    metrics = summary_metrics(dossier.audits["test"])
    metrics |= {f"combined/{name}": value for name, value in summary_metrics(dossier.audits["combined"]).items()}
    metrics |= {f"untreated/{name}": untreated for name, (untreated, _) in dossier.cost()["metrics"].items()}
    return metrics | {"cost_of_fairness": dossier.twin_usefulness("combined") - dossier.usefulness("combined")}


def summary_metrics(audit: Audit) -> dict[str, float]:
    low, high = audit.interval
    gap = audit.policy.criterion.gap
    return {**audit.metrics, f"{gap}_low": low, f"{gap}_high": high, "noise_floor": audit.noise_floor}


def _log_settings(store: Store, run_id: str, workspace: Workspace) -> None:
    settings = workspace.settings.model_dump(mode="json", by_alias=True)
    store.log(run_id, _flat(settings))
    store.client.log_dict(run_id, settings, SETTINGS)


def _log_data(store: Store, run_id: str, results: Results) -> None:
    name = results.settings.ingest.dataset or results.settings.name
    dataset = Dataset(name, results.data_hash[:32], "dvc", '{"uri": "data/ingest"}')
    store.client.log_inputs(run_id, [DatasetInput(dataset)])


def _close_abandoned(store: Store, workspace: Workspace) -> None:
    """Only one run uses a workspace at a time, so any of its runs that still seems to be running was killed."""
    for run in store.search("attributes.status = 'RUNNING'", most=200):
        if run.data.tags.get("mlflow.source.name") == _source(workspace):
            store.client.set_terminated(run.info.run_id, "KILLED")


def _tags(workspace: Workspace) -> dict[str, str]:
    tags = {"evenodds_version": __version__, "mlflow.source.name": _source(workspace), "mlflow.source.type": "LOCAL"}
    tags.update([PER_CELL])
    if commit := _git(workspace.home, "rev-parse", "-q", "--verify", "HEAD"):
        tags["mlflow.source.git.commit"] = commit
    library = Path(evenodds.__file__).parent
    if _git(library, "ls-files", "__init__.py"):  # it runs from a checkout, and not from an installed copy
        tags["evenodds_commit"] = _git(library, "rev-parse", "HEAD")
    return tags


def _source(workspace: Workspace) -> str:
    return f"{socket.gethostname()}:{workspace.root}"


def _git(folder: Path, *arguments: str) -> str:
    with suppress(OSError):
        return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True).stdout.strip()
    return ""


def _flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in values.items():
        # These are keyed by the user's column names, which MLflow would refuse as parameter names.
        if isinstance(value, Mapping) and key not in ("types", "read"):
            flat |= _flat(value, f"{prefix}{key}.")
        elif value not in (None, [], {}):
            flat[safe_key(f"{prefix}{key}")] = value
    return flat


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S")


def log_decision(store: Store, run: Run, record: Mapping[str, Any], dossier: Dossier, reports: Path) -> None:
    """Put the gate's decision on the parent run. The record of a promotion is never overwritten."""
    if run.data.tags.get("decision") == "promoted":
        return
    run_id = run.info.run_id
    for name in ("gate.json", "report.html"):
        store.client.log_artifact(run_id, str(reports / name))
    tags = {
        "mlflow.note.content": code_block(f"{record['headline']}\n{record['reason']}"),
        "chosen": record["candidate"],
    }
    tags |= {"verdict": record["verdict"], "decision": record["decision"]}
    if any(run.data.tags.get(key) != value for key, value in tags.items()):
        store.log(run_id, metrics=_judged_metrics(dossier), tags=tags)


def recent_runs(store: Store, most: int) -> list[dict[str, str]]:
    return [
        {
            "name": run.info.run_name,
            "decision": run.data.tags.get("decision", run.info.status.lower()),
            "note": textwrap.dedent(run.data.tags.get("mlflow.note.content", "")),
            "mlflow": store.link(run),
        }
        for run in map(readable, store.search(RETRAINING, most=most))
    ]
