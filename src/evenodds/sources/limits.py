"""The limits on a source. They apply to what a file expands to, and refuse before that is held in memory."""

from evenodds.errors import InputError

MAX_BYTES = 8 * 10**9  # for a source that is read whole
MAX_CELLS = 5 * 10**8
MAX_COLUMNS = 2000
MAX_ROW_BYTES = 4 * 2**20
MAX_REQUEST_BYTES = 64 * 2**20
# These cannot be read in pieces.
MAX_ARRAY_BYTES = 200 * 10**6
MAX_WORKBOOK_BYTES = 2 * 10**9
MAX_SHEET_CELLS = 5 * 10**7


def check_limit(name: str, found: int, limit: int, unit: str, way_out: str = "Take a sample.") -> None:
    if found > limit:
        raise InputError(f"{name} has over {limit:,} {unit}, the limit. {way_out}")


def check_bytes(name: str, size: int) -> None:
    check_limit(name, size, MAX_BYTES, "bytes when unpacked")


def check_cells(name: str, cells: int) -> None:
    check_limit(name, cells, MAX_CELLS, "cells (rows × columns)")


def check_row(name: str, size: int) -> None:
    check_limit(name, size, MAX_ROW_BYTES, "bytes in one row", "Look for missing line ends, or a quote left open.")


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Export fewer.")
