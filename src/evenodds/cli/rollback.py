"""`evenodds rollback`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--to", type=int, metavar="VERSION", help="a past champion (default: the one before this)")


def run(args: argparse.Namespace) -> None:
    from evenodds.tasks.promote import rollback
    from evenodds.tasks.versioning.locks import whole_run
    from evenodds.workspace import Workspace

    workspace = Workspace.find()
    with whole_run(workspace):
        old, new = rollback(workspace, args.to)
    print(f"Version {new} is the champion again.")
    if new < old:
        print(f"Later runs will not promote the model of version {old} back.")
