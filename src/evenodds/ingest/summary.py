"""What the checks and the report need to know about ingested rows: names and counts, and never a row."""

from dataclasses import asdict
from typing import Any

import numpy as np

from evenodds.core.groups import Cells
from evenodds.ingest.ingested import FORMAT
from evenodds.ingest.intake import Intake
from evenodds.ingest.traps import profile_inputs
from evenodds.tables.rules import pooled


def summarise(intake: Intake, pool: list[str]) -> dict[str, Any]:
    apart = intake.cells.groups
    cells = Cells(pooled(apart, pool), intake.cells.labels)
    sides = {side: intake.rows_of(side) for side in ("train", "test")}
    usable = np.zeros(len(intake.table), bool)
    usable[intake.order] = True
    return {
        "format": FORMAT,
        "rows": len(intake.order),
        "source_rows": len(intake.table),
        "set_aside": intake.set_aside,
        "sides": {side: len(intake.keys[rows]) for side, rows in sides.items()},
        "distinct_keys": {side: _distinct(intake.keys[rows]) for side, rows in sides.items()},
        "columns": {name: column.kind for name, column in intake.schema.columns.items()},
        "missing": {name: int((intake.table[name].isna().to_numpy() & usable).sum()) for name in intake.schema.columns},
        "features": intake.features,
        "key_columns": intake.key_columns,
        "label_column": intake.label.column,
        "image": intake.image,
        "classes": intake.classes,
        "outcomes": intake.outcomes,
        "groups": {
            "attributes": apart.attributes,
            "levels": apart.levels,
            "pooled": [name for name in apart.names if name not in cells.groups.names],
        },
        "counts": {
            side: dict(zip(cells.groups.names, cells.take(rows).counts.tolist(), strict=True))
            for side, rows in sides.items()
        },
        "profiles": {name: asdict(profile) for name, profile in profile_inputs(intake).items()},
    }


def _distinct(sorted_keys: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(sorted_keys))) + bool(len(sorted_keys))
