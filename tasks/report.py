"""Logs a run to MLflow, and writes the gate's decision and the page for reviewers."""

from typing import Any

from evenodds._support.files import write_json, write_text
from evenodds.tasks.judge import Ruling, judge
from evenodds.tasks.rendering.page import render_page
from evenodds.tasks.rendering.summary import terminal_summary
from evenodds.tasks.tracking.registry import Registry, describe
from evenodds.tasks.tracking.runs import log_decision, logged_run
from evenodds.tasks.tracking.store import connect
from evenodds.tasks.versioning.results import Results
from evenodds.tasks.versioning.stages import in_flow
from evenodds.workspace import Workspace

FORMAT = 1


def run(workspace: Workspace) -> None:
    results = Results(workspace)
    for stale in ("gate.json", "report.html"):
        (workspace.reports / stale).unlink(missing_ok=True)
    with connect(workspace.home, workspace.settings.name) as store:
        if in_flow():  # promotion follows, and reports what it has done
            logged_run(store, results)
        else:
            registry = Registry(store)
            ruling = judge(registry, results)
            print(terminal_summary(publish(registry, results, ruling, outcome(ruling, "eligible"))))
    write_json(workspace.reports / "logged.json", {"data_hash": results.data_hash, "key": results.run_key})


def outcome(ruling: Ruling, if_new: str) -> str:
    """`held`, `unchanged`, or `if_new` for a model that passes and is not the champion."""
    return "held" if not ruling.decision.passed else "unchanged" if ruling.known else if_new


def publish(
    registry: Registry, results: Results, ruling: Ruling, decision: str, version: int | None = None
) -> dict[str, Any]:
    """Write gate.json and report.html, here and to MLflow, and give the content of gate.json."""
    reports, name = results.workspace.reports, ruling.decision.candidate
    lineage = [describe(past) for past in registry.lineage()]
    champion = lineage[0]["version"] if lineage else None
    record = {
        "format": FORMAT,
        "decision": decision,
        "headline": _headline(decision, name, results.audits[name]["test"].verdict, champion),
        "reason": reason(results, ruling),
        "verdict": results.audits[name]["test"].verdict,
        "version": version,
        "champion": champion,
        **ruling.decision.to_dict(),
        "metric": results.settings.promote.metric,
        "candidates": {
            candidate: {
                **sides["test"].metrics,
                "noise_floor": sides["test"].noise_floor,
                "verdict": sides["test"].verdict,
            }
            for candidate, sides in results.audits.items()
        },
        "data_hash": results.data_hash,
        "mlflow": registry.store.link(ruling.run),
    }
    write_json(reports / "gate.json", record)
    write_text(reports / "report.html", render_page(results, record, ruling.run, lineage))
    log_decision(registry.store, ruling.run, record, results.audits[name]["test"], reports)
    return record


def reason(results: Results, ruling: Ruling) -> str:
    decision, ingest = ruling.decision, results.settings.ingest
    if decision.passed:
        return next(rule.reason for rule in decision.rules if rule.name == "fairness")
    unfair = any(rule.name in ("choice", "fairness") and not rule.passed for rule in decision.rules)
    if unfair and not ingest.sensitive_as_features and not ingest.image:
        return (
            f"{decision.objections} The models do not see the sensitive columns. Where the law allows it, "
            "`sensitive_as_features: true` makes the gap easier to close."
        )
    return decision.objections


def _headline(decision: str, name: str, verdict: str, champion: int | None) -> str:
    label = "" if verdict == "pass" else f" (fairness {verdict})"
    return {
        "promoted": f"Promoted: {name} is the champion, version {champion}{label}.",
        "unchanged": f"Unchanged: {name} is already the champion, version {champion}{label}.",
        "eligible": f"Eligible: {name} passes the gate{label}. `evenodds run` promotes it.",
        "held": f"Held back: {name}. "
        + (f"Version {champion} stays the champion." if champion else "There is no champion."),
    }[decision]
