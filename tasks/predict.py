"""Applies the champion to a source, batch by batch."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from evenodds._support.export import write_csv
from evenodds._support.files import replacing
from evenodds.errors import InputError
from evenodds.shipped import ShippedModel
from evenodds.sources import read_batches
from evenodds.tables.columns import find_column
from evenodds.tasks.tracking.registry import Registry
from evenodds.tasks.tracking.store import connect
from evenodds.workspace import Workspace


def predict_file(
    workspace: Workspace, source: str, output: Path, keep: Sequence[str], query: str | None, options: dict[str, Any]
) -> tuple[int, int]:
    """Write one prediction per row. `output` appears whole or not at all. Gives the rows and the champion's version."""
    if output.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"Cannot write {output}: give a name that ends in .csv or .parquet.")
    if output.exists() and Path(source).exists() and output.samefile(source):
        raise InputError(f"The predictions would overwrite their input, {source}. Choose another name.")
    with connect(workspace.home, workspace.settings.name) as store:
        registry = Registry(store)
        champion = registry.required_champion()
        model = registry.model(champion)
    batches = read_batches(source, query=query, options=options)
    with replacing(output) as draft:
        rows = (_write_csv if output.suffix.lower() == ".csv" else _write_parquet)(
            _predictions(model, batches, Path(source).parent, keep), draft
        )
    return rows, int(champion.version)


def _predictions(
    model: ShippedModel, batches: Iterator[pd.DataFrame], folder: Path, keep: Sequence[str]
) -> Iterator[pd.DataFrame]:
    for batch in batches:
        kept = batch[[find_column(name, batch.columns) for name in dict.fromkeys(keep)]]
        if clash := {"prediction", "score"} & set(kept.columns):
            raise InputError(f"--keep cannot copy {clash.pop()!r}: the output has a column of that name.")
        yield pd.concat([kept, model.predict(model.with_files(batch, folder))], axis=1)


def _write_csv(frames: Iterator[pd.DataFrame], path: Path) -> int:
    rows = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, frame in enumerate(frames):
            write_csv(frame, file, header=number == 0)
            rows += len(frame)
    return rows


def _write_parquet(frames: Iterator[pd.DataFrame], path: Path) -> int:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    # Each batch codes its categories in its own way, and a file has one schema.
    tables = (
        pa.Table.from_pandas(frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str")), preserve_index=False)
        for frame in frames
    )
    first, rows = next(tables), 0
    with ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))
            rows += len(table)
    return rows
