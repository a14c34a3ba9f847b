"""The only steps that move the champion: promotion and rollback, with the hold that a rollback leaves."""

from datetime import UTC, datetime
from typing import Any

from evenodds._support.files import to_json
from evenodds.errors import InputError
from evenodds.tasks.judge import Ruling, judge
from evenodds.tasks.rendering.summary import code_block
from evenodds.tasks.report import outcome, publish, reason
from evenodds.tasks.tracking.registry import HOLD, ROLLED_BACK, ModelVersion, Registry
from evenodds.tasks.tracking.runs import candidate_run, summary_metrics
from evenodds.tasks.tracking.store import connect
from evenodds.tasks.versioning.results import Results
from evenodds.workspace import Workspace


def promote(workspace: Workspace, ignore_champion: bool = False) -> dict[str, Any]:
    """Register the chosen model with the gate's evidence, and ship it if it passed. Gives gate.json's content."""
    results = Results(workspace)
    with connect(workspace.home, workspace.settings.name) as store:
        registry = Registry(store)
        ruling = judge(registry, results, ignore_champion)
        decision = outcome(ruling, "promoted")
        version = ruling.known or _register(registry, results, ruling)
        if decision == "promoted":
            registry.crown(version, instead_of=ruling.champion)
        # A promotion killed just after it moved the alias has not been written down yet.
        if decision == "unchanged" and version.tags["decision"] == "eligible":
            decision = "promoted"
        record = publish(registry, results, ruling, decision, int(version.version))
        if decision == "promoted":
            registry.tag(version, {"decision": "promoted"})
        return record


def rollback(workspace: Workspace, number: int | None = None) -> tuple[int, bool]:
    """Make a past champion, by default the last, the champion again. Gives it, and whether promotions are on hold."""
    with connect(workspace.home, workspace.settings.name) as store:
        registry = Registry(store)
        champion, lineage = registry.required_champion(), registry.lineage()
        if number is None and len(lineage) < 2:
            raise InputError(f"Version {champion.version} is the first champion: there is none to return to.")
        target = lineage[1] if number is None else registry.version(number)
        if int(target.version) == int(champion.version):
            raise InputError(f"Version {target.version} is already the champion.")
        in_line = target.version in {past.version for past in lineage}
        if target.tags.get("decision") != "promoted" and not in_line:
            raise InputError(f"Version {target.version} was never the champion, and only the gate can promote it.")
        registry.model(target)  # never hand over to a model that does not load
        going_back = in_line or int(target.version) < int(champion.version)
        if going_back:
            # Whatever made the withdrawn model would make its like again at the next run.
            registry.tag(target, {HOLD: str(champion.version)})
            registry.tag(champion, {ROLLED_BACK: datetime.now(UTC).isoformat(timespec="seconds")})
        else:
            registry.untag(target, HOLD)
        registry.crown(target, instead_of=champion)
        registry.untag(target, ROLLED_BACK)
        registry.untag(champion, HOLD)
        return int(target.version), going_back


def release(workspace: Workspace) -> bool:
    """End the hold that a rollback put on promotions. Gives whether there was one."""
    with connect(workspace.home, workspace.settings.name) as store:
        registry = Registry(store)
        champion = registry.required_champion()
        registry.untag(champion, HOLD)
        return HOLD in champion.tags


def _register(registry: Registry, results: Results, ruling: Ruling) -> ModelVersion:
    decision, name = ruling.decision, ruling.decision.candidate
    dossier, why = results.dossiers[name], reason(results, ruling)
    tags = {
        "candidate": name,
        "decision": "eligible" if decision.passed else "held",
        "reason": why[:4000],
        "verdict": dossier.verdict,
        "gap": to_json(dossier.audits["combined"].gap),
        "metrics": to_json(summary_metrics(dossier.audits["test"])),
        "attempt_key": results.attempt_key,
        "data_hash": results.data_hash,
        "model_key": results.model_key(name),
        "parent_run": ruling.run.info.run_id,
    }
    if decision.passed and ruling.champion:
        tags["replaced"] = str(ruling.champion.version)
        if HOLD in ruling.champion.tags:  # only a champion that is being restored gets past a hold
            tags[HOLD] = ruling.champion.tags[HOLD]
    for rule in decision.rules:
        tags[f"gate.{rule.name}"] = to_json({"passed": rule.passed, "reason": rule.reason, **rule.evidence})
    return registry.record(candidate_run(registry.store, ruling.run, name), tags, code_block(why))
