"""Puts a run's results before the gate, with what MLflow and DVC remember of past champions."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evenodds.config import Settings, parse_settings
from evenodds.ingest.ingested import IMAGE, Ingested
from evenodds.promotion import gate
from evenodds.promotion.champion import incomparable
from evenodds.promotion.decision import GateDecision, GateRule
from evenodds.promotion.memory import SOUND_DATA, PastChampion, Today, remembered_rules
from evenodds.promotion.recognition import Snapshot
from evenodds.tasks.tracking.artifacts import PROFILE, SETTINGS
from evenodds.tasks.tracking.registry import (
    HOLD,
    ROLLED_BACK,
    LostError,
    ModelVersion,
    Registry,
    describe,
    met,
)
from evenodds.tasks.tracking.runs import Run, logged_run
from evenodds.tasks.versioning.repository import fetch_data
from evenodds.tasks.versioning.results import Results

RECENT_CHAMPIONS = 10
_MOST_HELD_GAPS = 30
_WAIVED = "champion_ignored"


@dataclass(frozen=True)
class Ruling:
    decision: GateDecision
    run: Run
    champion: ModelVersion | None
    known: ModelVersion | None  # the champion or a rolled-back version, if the chosen model is that very model


def judge(registry: Registry, results: Results, ignore_champion: bool = False) -> Ruling:
    champion, run = registry.champion(), logged_run(registry.store, results)
    decision = gate.judge(results.settings, results.dossiers, _held_gaps(registry, results, champion))
    known, rules = _looking_back(registry, results, decision, champion, ignore_champion) if champion else (None, [])
    return Ruling(GateDecision(decision.candidate, decision.rules + rules), run, champion, known)


def _held_gaps(registry: Registry, results: Results, champion: ModelVersion | None) -> list[float]:
    """The gaps of the other models that the same settings have given since one last shipped, newest first."""
    todays, gaps = {results.model_key(name) for name in results.dossiers}, []
    if champion and champion.tags.get("model_key") in todays:
        return []
    for version in registry.versions().values():
        if version.tags.get("decision") != "held":
            break
        if version.tags.get("attempt_key") == results.attempt_key and version.tags["model_key"] not in todays:
            gaps.append(describe(version)["gap"])
    return [gap for gap in gaps if gap is not None][:_MOST_HELD_GAPS]


def _looking_back(
    registry: Registry, results: Results, decision: GateDecision, champion: ModelVersion, ignore_champion: bool
) -> tuple[ModelVersion | None, list[GateRule]]:
    """The version that the chosen model is already, if any, and the rules that need a champion."""
    key = results.model_key(decision.candidate)
    if champion.tags.get("model_key") == key:
        try:
            registry.check_whole(champion)
        except LostError:
            if not decision.passed:
                raise
            reason = f"Files of version {champion.version} were lost. This is the same model, from DVC's outputs."
            return None, [GateRule("champion_restored", True, reason)]
        return champion, []

    same = registry.version_of(key)
    if same and ROLLED_BACK in same.tags and not ignore_champion:
        reason = f"This is the model of version {same.version}, which was rolled back."
        reason += f" `evenodds rollback --to {same.version}` restores it."
        return same, [GateRule("not_rolled_back", False, reason)]
    rules = []
    if HOLD in champion.tags:
        reason = (
            f"Promotions are on hold, since version {champion.tags[HOLD]} was rolled back. "
            "Once the cause is mended, run `evenodds rollback --release`."
        )
        rules.append(GateRule("not_on_hold", False, reason))
    if ignore_champion:
        reason = f"The comparison with version {champion.version} was waived with --ignore-champion."
        return None, [*rules, GateRule(_WAIVED, True, reason)]
    return None, rules + _remembered(registry, results, champion, decision.candidate)


def _remembered(registry: Registry, results: Results, champion: ModelVersion, name: str) -> list[GateRule]:
    if "parent_run" not in champion.tags:
        return [incomparable(f"version {champion.version} was not registered by evenodds")]
    settings, summary = results.settings, results.ingested.summary
    current = _past(registry, results, champion)
    sizes, earlier = {current.version: current.profile["rows"]}, []
    for version in _recent(registry)[1:]:
        with suppress(LostError):  # tidying away an earlier champion stops nothing
            sizes[int(version.version)] = registry.run_json(version, PROFILE)["rows"]
            earlier.append(version)
    best = None
    if earlier:
        with suppress(LostError):
            useful = max(earlier, key=lambda past: describe(past)["metrics"].get(settings.promote.metric) or 0)
            best = _past(registry, results, useful)
    today = Today(
        settings,
        snapshot(results.ingested, settings),
        summary["features"],
        summary["classes"][1],
        results.outcomes(name, "test"),
        results.dossiers[name].verdict,
    )
    return remembered_rules(today, current, sizes, best, _vouched(registry, results, champion))


def _recent(registry: Registry) -> list[ModelVersion]:
    """The last champions, back to the one that a person let start afresh."""
    recent = []
    for version in registry.lineage()[: RECENT_CHAMPIONS + 1]:
        if "parent_run" not in version.tags:
            break
        recent.append(version)
        if met(version, _WAIVED):
            break
    return recent


def _vouched(registry: Registry, results: Results, champion: ModelVersion) -> Snapshot | None:
    """The latest data since the champion's in which the gate found no damage, though it held the model."""
    for number, version in registry.versions().items():
        if number <= int(champion.version):
            break
        if ROLLED_BACK not in version.tags and all(met(version, rule) for rule in SOUND_DATA):
            with suppress(LostError):
                return _stored(results, version, parse_settings(registry.run_json(version, SETTINGS)))
    return None


def _past(registry: Registry, results: Results, version: ModelVersion) -> PastChampion:
    model, settings = registry.model(version), parse_settings(registry.run_json(version, SETTINGS))
    return PastChampion(
        int(version.version),
        settings,
        registry.run_json(version, PROFILE),
        describe(version)["metrics"],
        model.features,
        model.classes[1],
        lambda rows: model.score(model.with_files(rows, results.workspace.root)),
        _stored(results, version, settings),
    )


def _stored(results: Results, version: ModelVersion, settings: Settings) -> Snapshot | None:
    with tempfile.TemporaryDirectory() as folder:
        if fetch_data(results.workspace.root, version.tags["data_hash"], Path(folder), images=False):
            return snapshot(Ingested(Path(folder)), settings)
    return None


def snapshot(ingested: Ingested, settings: Settings) -> Snapshot:
    summary = ingested.summary
    columns = [name for name in summary["columns"] if name != summary["label_column"]]
    if summary["image"]:
        columns.append(IMAGE)  # the name of an image's copy is a hash of its content
    return Snapshot(
        ingested.dataset(None, columns).features.reset_index(drop=True),
        ingested.cells(None),
        np.arange(summary["rows"]) >= summary["sides"]["test"],
        [name for name in columns if name != summary["image"]],
        summary["key_columns"],
        summary["key_columns"][0] if settings.ingest.id else None,
        {name: profile["predicts"] for name, profile in summary["profiles"].items()},
    )
