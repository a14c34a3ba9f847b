"""Audits every candidate on training, held-out and test rows."""

import pickle

import pandas as pd

from evenodds._support.export import write_csv
from evenodds._support.files import write_json
from evenodds.auditing import Audit, audit_outcomes
from evenodds.promotion import drift
from evenodds.tasks.versioning.results import SIDES, Results
from evenodds.workspace import Workspace

_MOST_ROWS_PROFILED = 200_000


def run(workspace: Workspace) -> None:
    settings, folder, results = workspace.settings, workspace.output("evaluate"), Results(workspace)
    audits: dict[str, dict[str, Audit]] = {}
    for name in settings.candidates:
        audits[name] = {side: audit_outcomes(results.outcomes(name, side), settings.policy) for side in SIDES}
        if settings.ingest.pool:
            audits[name]["test_unpooled"] = audits[name]["test"]
        write_json(folder / f"{name}.json", {side: audit.to_dict() for side, audit in audits[name].items()})
        audits[name]["test"].plot().savefig(folder / f"{name}.png", dpi=110)
    (folder / "audits.pickle").write_bytes(pickle.dumps(audits))
    write_json(folder / "data.profile.json", _profile(results))

    tests = {name: sides["test"] for name, sides in audits.items()}
    write_json(workspace.reports / "metrics.json", {name: audit.metrics for name, audit in tests.items()})
    rates = pd.concat({name: audit.groups for name, audit in tests.items()}, names=["candidate"]).reset_index()
    rates["candidate and group"] = rates["candidate"] + ": " + rates["group"]
    write_csv(rates.drop(columns="rows_needed"), workspace.reports / "rates.csv")


def _profile(results: Results) -> dict[str, object]:
    """What the gate and the monitor will want to know of this data once its model is the champion."""
    summary, cells = results.ingested.summary, results.ingested.cells(None)
    features = results.ingested.dataset("test", [] if results.settings.ingest.image else None).features
    sample = features.iloc[:: 1 + len(features) // _MOST_ROWS_PROFILED]
    return {
        "format": 1,
        "rows": len(cells),
        "key_columns": summary["key_columns"],
        "attributes": cells.groups.attributes,
        "levels": cells.groups.levels,
        "groups": dict(zip(cells.groups.names, cells.counts.sum(1).tolist(), strict=True)),
        "predicts": {name: profile["predicts"] for name, profile in summary["profiles"].items()},
        # New rows always have later dates, so a date's drift would say nothing.
        "features": {name: drift.profile(column) for name, column in sample.items() if column.dtype.kind != "M"},
    }
