"""Names in the tables of treatments, models, data sets and commands."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any

from evenodds.errors import InputError

_MOST_LISTED = 30


def imported(path: str) -> Any:
    """The object at `module:name`. Tables hold such paths so that an entry costs nothing until it is used."""
    module, _, name = path.partition(":")
    return getattr(import_module(module), name)


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    choices = [str(choice) for choice in known]
    by_folded = {choice.casefold(): choice for choice in choices}
    near = get_close_matches(str(name).casefold(), by_folded, n=1)
    hint = f" Did you mean {by_folded[near[0]]!r}?" if near else ""
    listed = ", ".join(choices[:_MOST_LISTED]) + (", ..." if len(choices) > _MOST_LISTED else "")
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {listed}.")
