"""`evenodds rebuild`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("version", type=int, nargs="?", metavar="VERSION", help="default: the champion")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep the data, settings and model in this new folder")


def run(args: argparse.Namespace) -> None:
    from evenodds.tasks.rebuild import rebuild
    from evenodds.workspace import Workspace

    print(rebuild(Workspace.find(), args.version, args.out))
