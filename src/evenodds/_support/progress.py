"""Progress of long work: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from evenodds._support.processes import follows

_SECONDS_BEFORE_BAR, _SECONDS_BETWEEN_LINES = 1, 15
# One for all bars, so that they can nest. It has the real stream, since the commands' own shows escape codes as text.
_console = Console(file=sys.__stderr__)


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """A function to tell how many are done, and of how many. Quick work shows nothing."""
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=_console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task, on_terminal = bar.add_task(title), _console.is_terminal
    due = time.monotonic() + (_SECONDS_BEFORE_BAR if on_terminal else _SECONDS_BETWEEN_LINES)

    def show(done: int, total: int) -> None:
        nonlocal due
        bar.update(task, completed=done, total=total)
        if time.monotonic() < due or follows():
            return
        if on_terminal:
            bar.start()
        else:
            print(f"  {title}: {done:,} of {total:,}", file=sys.stderr, flush=True)
            due = time.monotonic() + _SECONDS_BETWEEN_LINES

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
