"""`evenodds serve`."""

import argparse

from evenodds.cli.waivers import add_waiver_arguments, waivers_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the server has no login (default: %(default)s)")
    parser.add_argument("--port", type=int, default=5001, help="default: %(default)s")
    add_waiver_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from evenodds.tables.screening import Waivers
    from evenodds.tasks.tracking.serving import serve
    from evenodds.workspace import Workspace

    serve(Workspace.find(), args.host, args.port, Waivers(**waivers_of(args)))
