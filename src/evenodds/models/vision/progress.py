"""Progress of long work: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from evenodds._support.processes import follows

_SECONDS_BEFORE_BAR, _SECONDS_BETWEEN_LINES = 1, 15
_WIDTH = 20


@contextmanager
def progress(title: str, total: int, already: int = 0) -> Iterator[Callable[[int], None]]:
    """A function to tell how many of `total` are done. Quick work shows nothing."""
    # Where stderr has been replaced, as under the study's own bar, a line cannot be redrawn.
    redraws = sys.stderr.isatty() and sys.stderr is sys.__stderr__
    start, drawn = time.monotonic(), False
    due = start + (_SECONDS_BEFORE_BAR if redraws else _SECONDS_BETWEEN_LINES)

    def show(done: int) -> None:
        nonlocal due, drawn
        if (now := time.monotonic()) < due or not already < done < total or follows():
            return
        due, drawn = now + (0.2 if redraws else _SECONDS_BETWEEN_LINES), True
        minutes, seconds = divmod(round((now - start) * (total - done) / (done - already)), 60)
        bar = ("#" * (_WIDTH * done // total)).ljust(_WIDTH, ".")
        line = f"  {title} [{bar}] {done:,}/{total:,}, {minutes}:{seconds:02} left"
        print(f"\r{line}\x1b[K" if redraws else line, end="" if redraws else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if drawn and redraws:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
