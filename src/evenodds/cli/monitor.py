"""`evenodds monitor`."""

import argparse

from evenodds.cli.reading import add_read_arguments
from evenodds.cli.waivers import add_waiver_arguments, waivers_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="new rows, with or without labels")
    add_waiver_arguments(parser)
    add_read_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from evenodds.flows.server import prefect_server
    from evenodds.workspace import Workspace

    workspace = Workspace.find()
    with prefect_server():
        from evenodds.flows.monitor import monitor

        monitor(args.file, str(workspace.root), args.query, args.read, attended=True, waivers=waivers_of(args))
