"""`evenodds stage`: the command behind each stage of dvc.yaml."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=["probe", "ingest", "validate", "weight", "train", "evaluate", "report"])


def run(args: argparse.Namespace) -> int:
    from evenodds.tasks.versioning.stages import run_stage
    from evenodds.workspace import Workspace

    return run_stage(Workspace.find(), args.name)
