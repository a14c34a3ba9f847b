"""One local file of any format, as a series of Arrow tables."""

import csv
import io
import json
import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet

from evenodds.errors import InputError, PassingError
from evenodds.sources import limits
from evenodds.sources.delimited import read_delimited
from evenodds.sources.layout import unique_names
from evenodds.sources.location import COMPRESSIONS, format_of
from evenodds.sources.options import ReadOptions
from evenodds.sources.workbook import read_workbook
from evenodds.tables.values import as_arrow, has_long_numbers, is_text, mask

BATCH_ROWS = 100_000

_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}  # which it also knows by these names
_SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}
_FOREIGN = (".dta", ".sav", ".sas7bdat", ".xpt", ".rds", ".rdata", ".feather", ".arrow", ".orc", ".avro", ".pkl")
_DAMAGE = (pa.ArrowException, OSError, EOFError, csv.Error, zipfile.BadZipFile, lzma.LZMAError, zlib.error)


def read_file(name: str, path: Path, options: ReadOptions, whole: bool = False) -> Iterator[pa.Table]:
    """The first table has the file's columns, even if it has no rows. The size is limited if it is held `whole`."""
    before = path.stat()
    try:
        with ExitStack() as stack:
            kind, plain = _opened(name, path, options, whole, stack)
            for table in _READERS[kind](name, plain, options):
                yield _without_blank_rows(table, options.empty_rows) if kind in ("csv", "excel") else table
    except UnicodeError:
        raise InputError(
            f"{name} is not {options.encoding.upper()} text. Save it as UTF-8, or name its encoding "
            "(--read encoding=cp1252 for Windows, encoding=utf-16 for Excel's Unicode text)."
        ) from None
    except _DAMAGE as error:
        if getattr(error, "errno", None):  # the machine's fault, such as a full disk, and not the file's
            raise
        reason = str(error).splitlines()[0].rstrip(".")[:200]
        raise InputError(f"Cannot read {name}: {reason}. It may be cut short or still being written.") from None
    after = path.stat()
    if path.is_file() and (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
        raise PassingError(f"{name} changed while it was being read. Try again when it is complete.")


def _opened(name: str, path: Path, options: ReadOptions, whole: bool, stack: ExitStack) -> tuple[str, Path]:
    """The format, and a file that its reader can open by name: a temporary copy where need be."""
    suffix = path.suffix.lower()
    if suffix in _FOREIGN and not options.format:
        raise InputError(f"evenodds does not read {suffix} files such as {name}. Save it as CSV or Parquet.")
    if not path.is_file():  # a pipe
        path = _copied(path.open("rb"), suffix, stack)
    content, inner_name = _unpacked(name, path, stack)
    if not (start := content.read(4)):
        raise InputError(f"{name} is empty. If it is still being written, try again when it is complete.")
    kind = options.format or _SIGNATURES.get(start) or format_of(inner_name)
    kind = kind or ("json" if start.startswith((b'{"', b"[{")) else "csv")
    if suffix in COMPRESSIONS:
        size = len(start)
        while whole and (block := content.read(1 << 20)):
            size += len(block)
            limits.check_bytes(name, size)
        if kind in ("parquet", "excel") or path.suffix not in _ARROW_CODECS:
            path = _copied(_unpacked(name, path, stack)[0], "", stack)
    if kind in ("csv", "json") and options.encoding != "utf-8":
        # Given the encoding, Arrow's CSV reader decodes in a thread that hangs an early exit.
        path = _copied(pa.transcoding_input_stream(pa.input_stream(path), options.encoding, "utf-8"), "", stack)
    if whole and kind == "parquet":
        announced = pyarrow.parquet.read_metadata(path)
        limits.check_cells(name, announced.num_rows * announced.num_columns)
        limits.check_bytes(name, sum(announced.row_group(i).total_byte_size for i in range(announced.num_row_groups)))
    return kind, path


def _unpacked(name: str, path: Path, stack: ExitStack) -> tuple[IO[bytes], str]:
    """A file's content behind any compression, and the name that shows its format."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        archive = stack.enter_context(zipfile.ZipFile(path))
        members = [member for member in archive.namelist() if format_of(member) and "__MACOSX" not in member]
        if len(members) != 1:
            raise InputError(f"{name} holds {len(members)} tables, not one. Unpack it and name a file or the folder.")
        return stack.enter_context(archive.open(members[0])), members[0]
    codec = _ARROW_CODECS.get(suffix)
    return stack.enter_context(lzma.open(path) if suffix == ".xz" else pa.input_stream(path, codec)), path.name


def _copied(stream: IO[bytes], suffix: str, stack: ExitStack) -> Path:
    copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="evenodds-", suffix=suffix))  # noqa: SIM115
    with stream:
        shutil.copyfileobj(stream, copy)
    copy.flush()
    return Path(copy.name)


def _read_parquet(name: str, path: Path, options: ReadOptions) -> Iterator[pa.Table]:
    # Old writers store moments in 96 bits, and nanoseconds would wrap 9999-12-31 round to 1816.
    with pyarrow.parquet.ParquetFile(path, pre_buffer=False, coerce_int96_timestamp_unit="us") as file:
        yield _flat(file.schema_arrow.empty_table())
        for batch in file.iter_batches(BATCH_ROWS):
            yield _flat(pa.Table.from_batches([batch]))


def _read_json(name: str, path: Path, options: ReadOptions) -> Iterator[pa.Table]:
    """JSON Lines, or one array of objects."""
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as file:
        done = 0
        while text := file.read(1 << 23):
            if not done and text.lstrip().startswith("["):
                text += file.read(limits.MAX_ARRAY_BYTES)
                way_out = "Save it as JSON Lines, CSV or Parquet."
                limits.check_limit(name, len(text), limits.MAX_ARRAY_BYTES, "characters in one array", way_out)
                yield _records(name, [text], 0)
                return
            rest_of_line = file.readline(limits.MAX_ROW_BYTES + 1)
            limits.check_row(name, len(rest_of_line))
            text += rest_of_line
            lines = text.removesuffix("\n").split("\n")
            try:
                whole = pyarrow.json.ReadOptions(use_threads=False, block_size=4 * len(text))
                table = _flat(pyarrow.json.read_json(pa.BufferReader(text.encode()), whole))
            except pa.ArrowInvalid:  # a key holds both numbers and text, or a line is broken
                table = None
            yield _records(name, lines, done) if table is None or _may_be_rounded(table) else table
            done += len(lines)


def _may_be_rounded(table: pa.Table) -> bool:
    """Arrow reads a whole number that is too long for 64 bits as a float."""
    return any(pa.types.is_floating(column.type) and has_long_numbers(column) for column in table.columns)


def _records(name: str, lines: list[str], done: int) -> pa.Table:
    records: list[Any] = []
    for number, line in enumerate(lines, done + 1):
        try:
            parsed = json.loads(line) if line.strip() else []
        except json.JSONDecodeError as error:
            where = f"{name}, line {number + error.lineno - 1:,}"
            raise InputError(f"{where} is not JSON ({error.msg}). Correct it, unless the file is cut short.") from None
        found = parsed if isinstance(parsed, list) else [parsed]
        if not all(isinstance(record, dict) for record in found):
            raise InputError(f'{name}, line {number:,}: each row must be a JSON object, such as {{"age": 30}}.')
        records += found
    rows = [dict(_leaves(record)) for record in records]
    keys = list({key: None for row in rows for key in row})
    return pa.table([as_arrow([row.get(key) for row in rows]) for key in keys], unique_names(keys))


def _leaves(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _flat(table: pa.Table) -> pa.Table:
    """With each field of a nested object as a column (`address.city`), and without pandas' row numbers."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    table = table.rename_columns(unique_names(table.column_names))
    return table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])


def _without_blank_rows(table: pa.Table, keep_empty: bool) -> pa.Table:
    """A row of nothing but dashes, as under a header, is blank too. A row of `?` is a person with no values."""
    rows = np.arange(len(table))
    for column in table.columns:
        if not len(rows):
            return table
        cells = column if len(rows) == len(table) else column.take(rows)
        blank = pc.equal(pc.ascii_trim(cells, " \t-"), "") if is_text(cells.type) else cells.is_null()
        rows = rows[mask(pc.fill_null(blank, True))]
    if keep_empty and len(rows):
        rows = rows[np.any([mask(column.is_valid()) for column in table.take(rows).columns], axis=0)]
    return table.filter(~np.isin(np.arange(len(table)), rows)) if len(rows) else table


_READERS = {"csv": read_delimited, "parquet": _read_parquet, "excel": read_workbook, "json": _read_json}
