"""`evenodds stage`: the command behind each stage of dvc.yaml."""

import argparse

from evenodds.workspace import STAGES, Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=STAGES)


def run(args: argparse.Namespace) -> int:
    from evenodds.tasks.versioning.stages import run_stage

    return run_stage(Workspace.find(), args.name)
