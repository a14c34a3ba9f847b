"""Names come from users' data, and a terminal would obey any control characters in them."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

# All control characters but the tab and the line feed, and those that reverse the direction of text.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def as_text(text: str) -> str:
    """With each control character spelt out, in the way that JSON allows too."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


@contextmanager
def text_only() -> Iterator[None]:
    """Whatever is printed in the block is shown, and never obeyed. Progress bars draw on `sys.__stderr__`."""
    with redirect_stdout(cast(TextIO, _TextOnly(sys.stdout))), redirect_stderr(cast(TextIO, _TextOnly(sys.stderr))):
        yield


class _TextOnly:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(as_text(text))

    def isatty(self) -> bool:
        return False  # so that no library colours what it prints

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
