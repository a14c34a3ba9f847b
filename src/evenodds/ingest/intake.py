"""From the ingest settings to typed, labelled, grouped and split rows. `init` and the ingest stage share it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenodds._support.arrays import Ints
from evenodds.config import Ingest
from evenodds.core.groups import Cells
from evenodds.datasets import read_dataset
from evenodds.errors import InputError
from evenodds.ingest.ingested import IMAGE, RESERVED
from evenodds.ingest.split import Keys, first_training_key, row_keys
from evenodds.ingest.stamp import image_folder
from evenodds.sources.location import Location
from evenodds.sources.options import ReadOptions
from evenodds.sources.reader import Reader
from evenodds.tables.columns import find_column
from evenodds.tables.rules import Rule, read_groups, read_labels, require_favorable
from evenodds.tables.schema import Kind, Schema
from evenodds.tables.values import Distinct, quoted

_ROW_NUMBERS = re.compile(r"(?i)unnamed(_|: )\d+")


@dataclass(frozen=True, eq=False)
class Intake:
    """`table` has every source row. `keys` and `cells` have those of `order`: the usable rows, sorted by key."""

    table: pd.DataFrame
    schema: Schema
    order: Ints
    keys: Keys
    cells: Cells
    test_rows: int  # the first rows of `order`
    classes: tuple[Any, Any]
    label: Rule
    features: list[str]
    key_columns: list[str]
    image: str | None
    set_aside: dict[str, int]

    @property
    def outcomes(self) -> tuple[str, str]:
        """What to call the unfavourable and the favourable label. For a rule, 0 and 1 would be misread."""
        ruled = self.classes == (0, 1) and self.label.sides[1] != "1"
        return self.label.sides if ruled else (str(self.classes[0]), str(self.classes[1]))

    def rows_of(self, side: str) -> slice:
        return slice(self.test_rows) if side == "test" else slice(self.test_rows, None)


def _read_source(settings: Ingest, root: Path, reader: Reader) -> pd.DataFrame:
    if settings.source is None:
        return read_dataset(str(settings.dataset))
    return reader.whole(Location(settings.source, root), settings.query)


def take_in(settings: Ingest, root: Path, images: Path | None = None, *, new: bool = False) -> Intake:
    """Read and prepare the source. Images are checked and copied only if `images` names a folder for them.

    Settings that are `new` must name the favourable outcome. Stored ones that do not have always meant yes, true or 1.
    """
    reader = Reader(ReadOptions.of(settings.read))
    held = [_read_source(settings, root, reader)]  # popped below, so that nothing here keeps the raw text alive
    names = [str(name) for name in held[0].columns]
    if reserved := set(RESERVED).intersection(names):
        raise InputError(f"The column name {quoted(*sorted(reserved))} is reserved. Rename that column.")
    labels = read_labels(held[0], settings.label, settings.favorable)
    if new:
        require_favorable(labels)
    label = labels.rule.column
    rules = [Rule.parse(text, names) for text in settings.sensitive]
    sensitive = [rule.column for rule in rules]
    if label in sensitive:
        raise InputError(f"The column {label!r} is both the label and sensitive. Choose another for one of them.")
    identifier = find_column(settings.id, names) if settings.id else None
    image = find_column(settings.image, names) if settings.image else None
    if identifier == label:
        raise InputError(f"The column {label!r} is both the label and the id. Name another id, or none.")
    barred = {label, identifier, *(find_column(name, names) for name in settings.drop)}
    if not settings.sensitive_as_features:  # the reader calls a second sex column sex.1
        barred.update(name for name in names if {name, re.sub(r"\.\d+$", "", name)}.intersection(sensitive))
    features = [image] if image else [name for name in names if name not in barred]
    if not features:
        raise InputError("No column is left for the model: each is the label, the id, sensitive or dropped.")

    types: dict[str, Kind] = {find_column(name, names): kind for name, kind in settings.types.items()}
    coded = [name for name, kind in types.items() if kind == "category"]
    types |= {name: "text" for name in (identifier, image) if name}
    for rule in rules:
        if not rule.is_threshold and _has_look_alike_codes(held[0][rule.column]):
            types.setdefault(rule.column, "category")
    schema, table = Schema.settle(held.pop(), types, unused=set(names) - {*features, *sensitive})
    schema = reader.recorded_in(schema)

    usable, set_aside = labels.known, {"no label": int((~labels.known).sum())}
    for reason, name in (("no id", identifier), ("no image", image)):
        if name:
            absent = usable & table[name].isna().to_numpy()
            usable, set_aside[reason] = usable & ~absent, int(absent.sum())
    counted = {reason: rows for reason, rows in set_aside.items() if rows}
    if not usable.any():
        raise InputError(f"Every row is set aside, for having {' or '.join(counted)}.")

    content = [name for name in names if name != label and not _of_the_export(name, table[name])]
    if image and images:
        from evenodds.sources.images import ingest_images

        copies = ingest_images(table[image][usable], image_folder(settings, root), images)
        table[IMAGE] = pd.Series(copies, table.index[usable], dtype="str")
        content = [IMAGE]  # copies of one picture share a side
    key_columns = [identifier] if identifier else content
    keys = row_keys(table, key_columns)
    order = _sorted(np.flatnonzero(usable), keys, table)
    keys = keys[order]
    groups = read_groups(table[list(dict.fromkeys(sensitive))].iloc[order], settings.sensitive, coded=coded)
    test_rows = int(np.searchsorted(keys, first_training_key(settings.test_share)))
    cells = Cells(groups, labels.values[order])
    return Intake(
        table, schema, order, keys, cells, test_rows, labels.classes, labels.rule, features, key_columns, image, counted
    )


def _has_look_alike_codes(column: pd.Series) -> bool:
    """Whether reading the column as numbers would merge groups, such as 1.1 and 1.10."""
    numbers, strays = Distinct.of(column).merged().numbers
    numbers = numbers[~np.isnan(numbers)]
    return not strays.any() and len(np.unique(numbers)) < len(numbers)


def _of_the_export(name: str, column: pd.Series) -> bool:
    """Row numbers and a date stamp change with each export, and must not move a row across the split."""
    return bool(_ROW_NUMBERS.fullmatch(name) or (column.dtype.kind == "M" and column.min() == column.max()))


def _sorted(rows: Ints, keys: Keys, table: pd.DataFrame) -> Ints:
    """By key and then by content, so that a source which returns its rows in another order gives the same model."""
    rows = rows[np.argsort(keys[rows])]
    same = np.diff(keys[rows]) == 0
    if len(tied := np.flatnonzero(np.append(same, False) | np.append(False, same))):
        twins = rows[tied]
        content = np.concatenate([row_keys(table.iloc[part], table.columns) for part in _pieces(twins)])
        rows[tied] = twins[np.lexsort((twins, content, keys[twins]))]
    return rows


def _pieces(rows: Ints) -> list[Ints]:
    return np.array_split(rows, len(rows) // 1_000_000 + 1)  # bounds the copies of the table
