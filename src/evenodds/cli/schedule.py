"""`evenodds schedule`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cron", required=True, metavar="EXPR", help="when to retrain, such as '0 2 * * *'")
    parser.add_argument("--timezone", default="UTC", help="such as Europe/Berlin (default: %(default)s)")
    parser.add_argument("--monitor", metavar="FILE", help="also check this source against the champion")
    parser.add_argument("--monitor-cron", metavar="EXPR", help="when to do that (default: with --cron)")
    parser.add_argument("--port", type=int, default=4200, help="of the local Prefect server (default: %(default)s)")


def run(args: argparse.Namespace) -> None:
    from evenodds.flows.schedule import schedule
    from evenodds.workspace import Workspace

    schedule(Workspace.find(), args.cron, args.timezone, args.port, args.monitor, args.monitor_cron)
