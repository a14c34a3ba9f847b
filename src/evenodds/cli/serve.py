"""`evenodds serve`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the server has no login (default: %(default)s)")
    parser.add_argument("--port", type=int, default=5001, help="default: %(default)s")


def run(args: argparse.Namespace) -> None:
    from evenodds.tasks.tracking.serving import serve
    from evenodds.workspace import Workspace

    serve(Workspace.find(), args.host, args.port)
