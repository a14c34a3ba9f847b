"""Puts a run's results before the gate, beside the current champion."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenodds.auditing.metrics import Outcomes
from evenodds.errors import InputError
from evenodds.ingest.split import row_keys
from evenodds.promotion import gate
from evenodds.promotion.champion import champion_rules, data_rule, incomparable
from evenodds.promotion.decision import GateDecision, GateRule
from evenodds.shipped import decide
from evenodds.tasks.tracking.registry import ModelVersion, Registry
from evenodds.tasks.tracking.runs import PROFILE, ROW_WEIGHTS, Run, logged_run
from evenodds.tasks.versioning.results import Results
from evenodds.tasks.weight import ROW_KEY


@dataclass(frozen=True)
class Ruling:
    decision: GateDecision
    run: Run
    champion: ModelVersion | None
    known: ModelVersion | None  # the champion or a rolled-back version, if the chosen model is that very model


def judge(registry: Registry, results: Results, ignore_champion: bool = False) -> Ruling:
    run, champion = logged_run(registry.store, results), registry.champion()
    decision = gate.judge(results.settings, results.audits, lambda name: results.outcomes(name, "test"))
    key = results.model_key(decision.candidate)
    known, rules = None, []
    if champion and champion.tags.get("model_key") == key:
        known = champion
    elif champion and ignore_champion:
        reason = f"The comparison with version {champion.version} was waived with --ignore-champion."
        rules = [GateRule("champion_ignored", True, reason)]
    elif (same := registry.version_of(key)) and "rolled_back" in same.tags:
        known = same
        reason = f"This is the model of version {same.version}, which was rolled back."
        reason += f" `evenodds rollback --to {same.version}` restores it."
        rules = [GateRule("not_rolled_back", False, reason)]
    elif champion:
        rules = _against_champion(registry, results, champion, decision.candidate)
    return Ruling(GateDecision(decision.candidate, decision.rules + rules), run, champion, known)


def _against_champion(registry: Registry, results: Results, champion: ModelVersion, name: str) -> list[GateRule]:
    if "parent_run" not in champion.tags:
        return [incomparable(f"version {champion.version} was not registered by evenodds")]
    profile, cells = registry.run_json(champion, PROFILE), results.ingested.cells(None)
    data = data_rule(results.settings, len(cells), cells.groups.names, profile["rows"], list(profile["groups"]))
    model = registry.model(champion)
    try:
        table = results.ingested.dataset(
            "test", list(dict.fromkeys([*model.features, *profile["key_columns"]]))
        ).features
        # The split keeps rows on their side. This also holds when its settings have changed since.
        with registry.run_file(champion, ROW_WEIGHTS) as file:
            trained_on = pd.read_parquet(file, columns=[ROW_KEY])[ROW_KEY]
        unseen = ~pd.Index(row_keys(table, profile["key_columns"])).isin(trained_on)
        scores = model.score(model.with_files(table[unseen], results.workspace.root))
    except InputError as error:
        return [data, incomparable(str(error).rstrip("."))]
    new = results.outcomes(name, "test")
    shared = new.cells.take(unseen)
    ours = Outcomes(shared, new.decisions[unseen], np.asarray(new.scores)[unseen])
    return [data, *champion_rules(results.settings.promote.metric, ours, Outcomes(shared, decide(scores), scores))]
