"""CSV and its relatives, read as text by Arrow."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from evenodds.errors import InputError
from evenodds.sources.layout import SAMPLE_ROWS, find_header
from evenodds.sources.limits import MAX_ROW_BYTES, check_row
from evenodds.sources.options import ReadOptions
from evenodds.tables.values import quoted

_BLOCK_BYTES = MAX_ROW_BYTES  # Arrow needs each row to fit a block


def read_delimited(name: str, path: Path, options: ReadOptions) -> Iterator[pa.Table]:
    with pa.input_stream(path) as stream:
        head = stream.read(_BLOCK_BYTES)
    text = codecs.getincrementaldecoder("utf-8-sig")().decode(head)
    if "\0" in text.partition("\n")[0]:
        raise UnicodeError
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    lines = list(islice(io.StringIO(text, newline=""), SAMPLE_ROWS + (options.skip or 0)))
    check_row(name, max(map(len, lines), default=0) + 1)
    delimiter = options.delimiter or _delimiter(lines[options.skip or 0 :])
    parser = csv.reader(lines, delimiter=delimiter)
    rows, ends = [], [0]
    for row in parser:
        rows.append(row)
        ends.append(parser.line_num)
    body = [row for row in rows[1:] if row]
    if body and all(len(row) == len(rows[0]) + 1 and not row[-1] for row in body):
        rows[0].append("")  # every line but the header ends with a separator
    names, start = find_header(name, rows, options)
    above = ends[start]
    texts = dict.fromkeys(names, pa.string())
    yield pa.schema(texts, metadata={"delimiter": delimiter}).empty_table()
    if not text.removeprefix("".join(lines[:above])).strip():
        return
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if row.text.replace(delimiter, "").strip():
            ragged.append(row)
        return "error" if ragged else "skip"

    last = ""
    try:
        for batch in pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=above, block_size=_BLOCK_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_ragged),
            pyarrow.csv.ConvertOptions(column_types=texts, strings_can_be_null=True, null_values=[""]),
        ):
            if len(batch):
                last = batch.columns[-1][-1].as_py() or ""
            yield pa.Table.from_batches([batch]).replace_schema_metadata({"delimiter": delimiter})
    except pa.ArrowInvalid as error:
        if ragged:
            raise _ragged_error(name, ragged[0], above, delimiter) from None
        if "straddl" in str(error):
            check_row(name, MAX_ROW_BYTES + 1)
        raise (UnicodeError() if "UTF8" in str(error) else error) from None
    # Arrow lets a quote that is never closed run to the end of the file.
    if last.endswith(("\n", "\r")) and delimiter in last:
        raise InputError(
            f"{name}: the quote before {quoted(last.splitlines()[0])} is never closed. Close or remove it."
        )


def _delimiter(lines: list[str]) -> str:
    """The one that gives most lines the same number of fields, and then the most fields."""

    def fit(delimiter: str) -> tuple[int, int]:
        rows = [row for row in csv.reader(lines, delimiter=delimiter) if any(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):  # Excel's way to say it
        return declared[1]
    best = max("\t;|,", key=fit)
    if fit(best)[0]:
        return best
    filled = [line for line in lines if line.strip()]
    return " " if len(filled) > 1 and fit(" ")[0] == len(filled) else ","


def _ragged_error(name: str, row: Any, lines_above: int, delimiter: str) -> InputError:
    cause = (
        "The file may be cut short or still being written; otherwise complete or remove that row."
        if row.actual_columns < row.expected_columns
        else f"Put a value that holds {delimiter!r} in double quotes, or name the separator (--read delimiter=';')."
    )
    return InputError(
        f"{name}: data row {row.number - lines_above:,} has {row.actual_columns} fields, and the header has "
        f"{row.expected_columns}. {cause}"
    )
