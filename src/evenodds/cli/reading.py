"""The flags of every command that reads a user's table."""

import argparse
from typing import Any


class KeyValues(argparse.Action):
    """Gathers repeated KEY=VALUE flags into a dictionary."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: Any, flag: str | None = None
    ) -> None:
        key, equals, value = values.partition("=")
        if not equals:
            raise argparse.ArgumentError(self, f"expected {self.metavar}, not {values!r}")
        setattr(namespace, self.dest, {**getattr(namespace, self.dest), key.strip(): value})


def add_read_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds `args.query` and `args.read`, which are the `query` and `options` of `evenodds.sources`."""
    parser.add_argument("--query", metavar="SQL", help="the query, when the source is a database URL")
    parser.add_argument(
        "--read",
        action=KeyValues,
        default={},
        metavar="KEY=VALUE",
        help="an answer about an ambiguous file: delimiter, decimal, dayfirst, first_year, header, units, "
        "empty_rows, names, skip, sheet, missing, encoding or format",
    )
