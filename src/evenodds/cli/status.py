"""`evenodds status`."""

import argparse
import textwrap

_MOST_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print everything as JSON")


def run(args: argparse.Namespace) -> None:
    from evenodds._support.files import to_json
    from evenodds.tasks.rendering.summary import figure, table
    from evenodds.tasks.tracking.registry import Registry, describe
    from evenodds.tasks.tracking.runs import recent_runs
    from evenodds.tasks.tracking.store import connect
    from evenodds.workspace import Workspace

    workspace = Workspace.find()
    with connect(workspace.home, workspace.settings.name) as store:
        registry = Registry(store)
        champion = int(found.version) if (found := registry.champion()) else None
        versions = [describe(version) for version in registry.versions().values()]
        runs = recent_runs(store, _MOST_SHOWN)
    if args.json:
        print(to_json({"name": store.name, "champion": champion, "versions": versions, "runs": runs}, indent=2))
        return
    print(f"Champion: version {champion} of {store.name}" if champion else "There is no champion yet.")
    metrics = [workspace.settings.promote.metric, "eo_gap"]
    rows = [
        [
            f"{version['version']}{'*' * (version['version'] == champion)}",
            *(str(version[key]) for key in ("created", "candidate", "decision", "verdict")),
            *(figure(version["metrics"].get(metric)) for metric in metrics),
        ]
        for version in versions[:_MOST_SHOWN]
    ]
    if rows:
        print("\n" + table([["version", "created", "candidate", "decision", "verdict", *metrics], *rows]))
    if runs:
        print(f"\nLast run: {runs[0]['name']}, {runs[0]['decision']}\n{textwrap.indent(runs[0]['note'], '  ')}")
