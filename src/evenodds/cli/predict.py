"""`evenodds predict`."""

import argparse
from pathlib import Path

from evenodds.cli.reading import add_read_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="raw rows, from any source that `init` takes")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT", help="a .csv or .parquet file")
    parser.add_argument(
        "--keep", action="extend", nargs="+", default=[], metavar="COL", help="copy these columns to OUT"
    )
    add_read_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from evenodds.tasks.predict import predict_file
    from evenodds.workspace import Workspace

    rows, version = predict_file(Workspace.find(), args.file, args.output, args.keep, args.query, args.read)
    print(f"Wrote {rows:,} predictions of version {version} to {args.output}.")
