"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence

from evenodds.errors import InputError
from evenodds.sources.limits import check_width
from evenodds.sources.options import ReadOptions
from evenodds.tables.values import GAPS, MISSING, quoted

SAMPLE_ROWS = 200

_FIGURE = re.compile(r"[+-]?[.,]?\d[\d.,:/ T-]*([eE][+-]?\d+)?")


def find_header(name: str, rows: Sequence[Sequence[str]], options: ReadOptions) -> tuple[list[str], int]:
    """The column names, and the position among `rows` at which the data starts."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled[options.skip or 0 :]):
        raise InputError(f"{name} is empty. If it is still being written, try again when it is complete.")
    start = _first_table_row(rows, filled) if options.skip is None else options.skip
    while not filled[start]:
        start += 1
    first = [cell.strip() for cell in rows[start]]
    check_width(name, len(first))
    if options.names and len(options.names) != len(first):
        raise InputError(f"{name} has {len(first)} columns, but the read option names lists {len(options.names)}.")
    header, body = options.header, [row for row in rows[start + 1 :] if len(row) == len(first)]
    if header is None:
        header = not _is_data(first, body)
        if not header and not options.names:
            raise InputError(
                f"{name} seems to have no header: its first row looks like data. Name the columns "
                "(--read names=age,sex,...), or number them as column_1 and so on (--read header=false). "
                "If that row is the header, say so (--read header=true)."
            )
    if header and options.units is None and (_is_second_header(body) or _is_comment(first, body)):
        raise InputError(
            f"{name} seems to have two header rows: {quoted(*first)} and then {quoted(*body[0])}. "
            f"If the first is a comment or a title, skip it (--read skip={start + 1}). If it has units or notes, "
            "say so (--read units=true), and if it is data, say that (--read units=false)."
        )
    numbered = [f"column_{number}" for number in range(1, len(first) + 1)]
    names = unique_names(options.names or (first if header else numbered))
    if header:
        start += 1
    if options.units:
        start += 1
    return names, start


def unique_names(names: Sequence[object]) -> list[str]:
    """Trimmed names. A blank one becomes `unnamed_3`, by its position, and a second `age` becomes `age.1`."""
    tidy = [" ".join(str(name).split()) or f"unnamed_{number}" for number, name in enumerate(names, 1)]
    taken, result = set(tidy), dict[str, None]()
    for name in tidy:
        if name in result:
            name = next(new for count in range(1, len(tidy) + 1) if (new := f"{name}.{count}") not in taken)
            taken.add(name)
        result[name] = None
    return list(result)


def _first_table_row(rows: Sequence[Sequence[str]], filled: list[int]) -> int:
    """Titles and notes above a table are narrower than its rows, or padded with empty cells."""
    widths = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count)
    width = max(widths, key=lambda width: (widths[width], width))
    usual = sorted(count for row, count in zip(rows, filled, strict=True) if count and len(row) == width)
    typical = usual[len(usual) // 2]
    wide_enough = [
        count > typical / 2 and (count > 2 or len(row) >= width) for row, count in zip(rows, filled, strict=True)
    ]
    return wide_enough.index(True)


def _is_second_header(body: list[Sequence[str]]) -> bool:
    """Whether the first row has no figure above the columns of figures, and words above at least two."""
    if not body:
        return False
    above = [cell.strip() for i, cell in enumerate(body[0]) if _mostly_figures(_present(body[1:], i))]
    words = [cell for cell in above if cell.strip("-").lower() not in MISSING + GAPS]
    return len(words) > 1 and not any(_FIGURE.fullmatch(word) for word in words)


def _is_comment(first: list[str], body: list[Sequence[str]]) -> bool:
    """A header may be written as a comment too, but then data follows it."""
    return first[0].startswith("# ") and len(body) > 3 and not _is_data(list(body[0]), body[1:])


def _present(rows: list[Sequence[str]], position: int) -> list[str]:
    return [text for row in rows if (text := row[position].strip()).lower() not in MISSING]


def _mostly_figures(texts: list[str]) -> bool:
    return sum(bool(_FIGURE.fullmatch(text)) for text in texts) > len(texts) / 2


def _is_data(first: list[str], body: list[Sequence[str]]) -> bool:
    """A header has words above figures, and names that do not recur below."""
    alike = unlike = recurring = 0
    for position, cell in enumerate(first):
        below = _present(body, position)
        if not below or cell.lower() in MISSING:
            continue
        if _mostly_figures(below):
            if not _FIGURE.fullmatch(cell):
                return False
            alike += 1
        elif cell in below:
            recurring += 1
        elif len(set(below)) <= len(below) / 2:
            unlike += 1
    return recurring > unlike or (alike > 0 and unlike == 0)
