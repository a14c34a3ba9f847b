"""The one reader of users' tables. It loads on first use, so that `ingest.stamp` starts without pandas."""

from typing import TYPE_CHECKING, Any

from evenodds._support.lookup import imported

if TYPE_CHECKING:
    from evenodds.sources.reader import read_batches, read_request, read_table

__all__ = ["read_batches", "read_request", "read_table"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'evenodds.sources' has no attribute {name!r}")
    return imported(f"evenodds.sources.reader:{name}")
