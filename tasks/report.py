"""Logs a run to MLflow, and writes the gate's decision and the page for reviewers."""

from typing import Any

from evenodds._support.files import write_json, write_text
from evenodds.promotion.diagnosis import diagnose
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
    if not ruling.decision.passed:
        return "held"
    return "unchanged" if ruling.known else if_new


def publish(
    registry: Registry, results: Results, ruling: Ruling, decision: str, version: int | None = None
) -> dict[str, Any]:
    """Write gate.json and report.html, here and to MLflow, and give the content of gate.json."""
    reports, name = results.workspace.reports, ruling.decision.candidate
    lineage = [describe(past) for past in registry.lineage()]
    champion = lineage[0]["version"] if lineage else None
    dossier, diagnosis = results.dossiers[name], _diagnosis(results, ruling)
    record = {
        "format": FORMAT,
        "decision": decision,
        "headline": _headline(decision, name, dossier.verdict, champion),
        "reason": reason(results, ruling),
        "cause": diagnosis and diagnosis[0],
        "verdict": dossier.verdict,
        "version": version,
        "champion": champion,
        **ruling.decision.to_dict(),
        "metric": results.settings.promote.metric,
        "gap_metric": results.settings.policy.criterion.gap,
        "candidates": {candidate: each.summary() for candidate, each in results.dossiers.items()},
        "cost": dossier.cost(),
        "data_hash": results.data_hash,
        "mlflow": registry.store.link(ruling.run),
    }
    write_json(reports / "gate.json", record)
    write_text(reports / "report.html", render_page(results, record, ruling.run, lineage))
    log_decision(registry.store, ruling.run, record, dossier, reports)
    return record


def reason(results: Results, ruling: Ruling) -> str:
    decision = ruling.decision
    if decision.passed:
        return next(rule.reason for rule in decision.rules if rule.name == "fairness")
    diagnosis = _diagnosis(results, ruling)
    return f"{decision.objections} {diagnosis[1]}" if diagnosis else decision.objections


def _diagnosis(results: Results, ruling: Ruling) -> tuple[str, str] | None:
    return diagnose(results.settings, results.dossiers, ruling.decision, results.ingested.summary["coarse"])


def _headline(decision: str, name: str, verdict: str, champion: int | None) -> str:
    label = "" if verdict == "pass" else f" (fairness {verdict})"
    return {
        "promoted": f"Promoted: {name} is the champion, version {champion}{label}.",
        "unchanged": f"Unchanged: {name} is already the champion, version {champion}{label}.",
        "eligible": f"Eligible: {name} passes the gate{label}. `evenodds run` promotes it.",
        "held": f"Held back: {name}. "
        + (f"Version {champion} stays the champion." if champion else "There is no champion."),
    }[decision]
