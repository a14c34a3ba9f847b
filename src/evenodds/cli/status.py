"""`evenodds status`."""

import argparse
import textwrap

_MOST_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print everything as JSON")


def run(args: argparse.Namespace) -> None:
    from evenodds._support.files import to_json
    from evenodds.tasks.rendering.summary import figure, table
    from evenodds.tasks.tracking.registry import HOLD, LostError, Registry, describe
    from evenodds.tasks.tracking.runs import recent_runs
    from evenodds.tasks.tracking.store import connect
    from evenodds.workspace import Workspace

    workspace = Workspace.find()
    with connect(workspace.home, workspace.settings.name) as store:
        registry = Registry(store)
        champion, on_hold, problem = None, False, None
        if found := registry.champion():
            champion, on_hold = int(found.version), HOLD in found.tags
            try:
                registry.check_whole(found)
            except LostError as error:
                problem = str(error)
        versions = [describe(version) for version in registry.versions().values()]
        runs = recent_runs(store, _MOST_SHOWN)
    if args.json:
        state = {"name": store.name, "champion": champion, "on_hold": on_hold, "problem": problem}
        print(to_json({**state, "versions": versions, "runs": runs}, indent=2))
        return
    print(f"Champion: version {champion} of {store.name}" if champion else "There is no champion yet.")
    if problem:
        print(textwrap.fill(problem, 100))
    if on_hold:
        print("Promotions are on hold after a rollback. `evenodds rollback --release` ends that.")
    policy = workspace.settings.policy
    rows = [
        [
            f"{version['version']}{'*' if version['version'] == champion else ''}",
            *(str(version[key]) for key in ("created", "candidate", "decision", "verdict")),
            figure(version["metrics"].get(policy.usefulness)),
            figure(version["gap"]),
        ]
        for version in versions[:_MOST_SHOWN]
    ]
    if rows:
        header = ["version", "created", "candidate", "decision", "verdict", policy.usefulness, policy.criterion.gap]
        print("\n" + table([header, *rows]))
    if runs:
        print(f"\nLast run: {runs[0]['name']}, {runs[0]['decision']}\n{textwrap.indent(runs[0]['note'], '  ')}")
