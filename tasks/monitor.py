"""Checks new rows against the champion, and adds a point to its series in MLflow."""

from pathlib import Path
from typing import Any

import pandas as pd

from evenodds._support.arrays import Floats
from evenodds._support.files import write_json
from evenodds.auditing import audit_outcomes
from evenodds.auditing.metrics import Outcomes
from evenodds.config import Settings, parse_settings
from evenodds.core.groups import Cells, Groups
from evenodds.errors import InputError
from evenodds.promotion.monitoring import Findings
from evenodds.shipped import decide
from evenodds.sources import read_table
from evenodds.tables.columns import name_key
from evenodds.tables.rules import Rule, read_groups, read_labels
from evenodds.tasks.tracking.registry import Registry
from evenodds.tasks.tracking.runs import PROFILE, SETTINGS
from evenodds.tasks.tracking.series import log_check
from evenodds.tasks.tracking.store import connect
from evenodds.workspace import Workspace


def check(workspace: Workspace, source: str, query: str | None, options: dict[str, Any]) -> tuple[Findings, str]:
    """The findings, and a link to the series. They are also written to reports/monitor.json."""
    with connect(workspace.home, workspace.settings.name) as store:
        registry = Registry(store)
        champion = registry.required_champion()
        model, profile = registry.model(champion), registry.run_json(champion, PROFILE)
        # Groups and labels mean what they meant to the champion, whatever params.yaml says today.
        settings = parse_settings(registry.run_json(champion, SETTINGS))
        audited = registry.run_json(champion, "audit.json", champion.run_id)["test"]["groups"]

        markers = {key: value for key, value in settings.ingest.read.items() if key == "missing"}
        table = read_table(source, query=query, options=markers | options)
        scores = model.score(model.with_files(table, Path(source).parent))
        findings = Findings(len(table), {"rows": len(table), "selection_rate": float(decide(scores).mean())})
        if model.schema is not None:
            findings.check_features(model.schema.apply(table), profile["features"])
        if all(_applies(rule, table) for rule in settings.ingest.sensitive):
            groups = _groups(table, settings, profile)
            findings.check_groups(groups, profile["groups"])
            findings.check_selection(groups, decide(scores), audited)
            _audit(findings, table, groups, scores, settings)
        else:
            findings.notes.append(f"The groups were not checked: that needs {', '.join(settings.ingest.sensitive)}.")

        record = {
            "format": 1,
            "champion": int(champion.version),
            "alerts": findings.alerts,
            "notes": findings.notes,
            "metrics": findings.metrics,
            "audit": findings.audit and findings.audit.to_dict(),
        }
        write_json(file := workspace.reports / "monitor.json", record)
        return findings, log_check(
            store, int(champion.version), findings.metrics | {"alerts": len(findings.alerts)}, file
        )


def _groups(table: pd.DataFrame, settings: Settings, profile: dict[str, Any]) -> Groups:
    """The rows' groups, spelt as the champion's data spelt them."""
    groups = read_groups(table, settings.ingest.sensitive, settings.ingest.pool, strict=False)
    known = {name_key(name): tuple(level) for name, level in zip(profile["groups"], profile["levels"], strict=True)}
    levels = tuple(known.get(name_key(name), level) for name, level in zip(groups.names, groups.levels, strict=True))
    return Groups(groups.codes, tuple(profile["attributes"]), levels)


def _audit(findings: Findings, table: pd.DataFrame, groups: Groups, scores: Floats, settings: Settings) -> None:
    ingest = settings.ingest
    labels = read_labels(table, ingest.label, ingest.favorable, strict=False) if _applies(ingest.label, table) else None
    if labels is None or not labels.known.any():
        findings.notes.append("No audit was made: these rows have no labels.")
        return
    cells = Cells(groups, labels.values).take(labels.known)
    outcomes = Outcomes(cells, decide(scores[labels.known]), scores[labels.known])
    findings.check_audit(audit_outcomes(outcomes, settings.evaluate.tolerance))


def _applies(rule: str, table: pd.DataFrame) -> bool:
    try:
        Rule.parse(rule, table.columns)
    except InputError:
        return False
    return True
