"""Excel and OpenDocument workbooks, read by calamine."""

import re
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import pyarrow as pa

from evenodds._support.lookup import unknown
from evenodds.errors import InputError
from evenodds.sources import limits
from evenodds.sources.layout import SAMPLE_ROWS, find_header
from evenodds.sources.options import ReadOptions
from evenodds.tables.values import as_arrow, cell_text, quoted

_FILLED_CELL = re.compile(rb'c r="([A-Z]+)(\d+)"[^>]*(?<!/)>')


def read_workbook(name: str, path: Path, options: ReadOptions) -> Iterator[pa.Table]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    if zipfile.is_zipfile(path):
        _check_size(name, path)
    try:
        with path.open("rb") as file:
            # Excel's formats often bear each other's names. Only by its name does a refused .ods get its reason.
            book = CalamineWorkbook.from_object(path if path.suffix == ".ods" else file)
        if options.sheet is not None and options.sheet not in book.sheet_names:
            raise unknown("sheet", options.sheet, book.sheet_names)
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        titles = [options.sheet] if options.sheet else visible or book.sheet_names
        sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in titles]
    except CalamineError as error:
        if "Cell limit" in str(error):  # its own guard for .ods
            raise InputError(f"{name} has too many cells: delete stray cells, or save it as CSV.") from None
        raise OSError(str(error)) from None
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1] or sheets[:1]
    if len(tables) > 1:
        filled = quoted(*(sheet.name for sheet in tables))
        raise InputError(f"{name} has several sheets with data: {filled}. Name one (--read sheet=NAME).")
    _check_cells(name, tables[0].total_height + 1, tables[0].total_width + 1)  # .ods and .xlsb are not scanned
    rows = tables[0].to_python(skip_empty_area=False)
    margin = tables[0].start[1] if tables[0].start else 0
    head = [list(map(cell_text, row[margin:])) for row in rows[: SAMPLE_ROWS + (options.skip or 0)]]
    names, start = find_header(name, head, options)
    cells = ([_cell(row[i]) for row in rows[start:]] for i in range(margin, margin + len(names)))
    yield pa.table([as_arrow(column) for column in cells], names)


def _cell(value: Any) -> Any:
    if type(value) is date:  # after one of these, Arrow would cut the time of day from the column's other values
        return datetime.combine(value, time())
    return None if value == "" else value


def _check_size(name: str, path: Path) -> None:
    """calamine allocates the whole rectangle up to a sheet's farthest cell, and aborts if it cannot."""
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.check_limit(name, size, limits.MAX_WORKBOOK_BYTES, "bytes when unpacked", "Save it as CSV or Parquet.")
        for member in (member for member in archive.namelist() if member.startswith("xl/worksheets/")):
            rows = columns = 0
            with archive.open(member) as sheet:
                while block := sheet.read(1 << 22):
                    if cells := _FILLED_CELL.findall(block):
                        rows = max(rows, int(cells[-1][1]))
                        columns = max(columns, *map(_column_number, {letters for letters, _ in cells}))
            _check_cells(name, rows, columns)


def _check_cells(name: str, rows: int, columns: int) -> None:
    way_out = f"A sheet reaches row {rows:,} and column {columns:,}: delete stray cells, or save it as CSV."
    limits.check_limit(name, rows * columns, limits.MAX_SHEET_CELLS, "cells in a sheet", way_out)


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    number = 0
    for letter in letters:
        number = number * 26 + letter - ord("A") + 1
    return number
