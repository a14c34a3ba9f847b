"""`evenodds rollback`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--to", type=int, metavar="VERSION", help="a past champion (default: the one before this)")
    either.add_argument("--release", action="store_true", help="roll nothing back, and end the hold on promotions")


def run(args: argparse.Namespace) -> None:
    from evenodds.tasks.promote import release, rollback
    from evenodds.tasks.versioning.locks import whole_run
    from evenodds.workspace import Workspace

    workspace = Workspace.find()
    with whole_run(workspace):
        if args.release:
            print("Runs may promote again." if release(workspace) else "Promotions were not on hold.")
            return
        champion, on_hold = rollback(workspace, args.to)
    print(f"Version {champion} is the champion again.")
    if on_hold:
        print("No run will promote a model until you run `evenodds rollback --release`.")
