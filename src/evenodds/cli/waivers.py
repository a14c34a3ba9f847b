"""The flags of every command that applies the champion to new rows."""

import argparse
from typing import Any


def add_waiver_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--accept-blanks",
        action="store_true",
        help="decide rows with blanks in inputs that training always had; the model then guesses those inputs",
    )
    parser.add_argument(
        "--accept-shift",
        action="append",
        default=[],
        metavar="COL",
        help="decide rows however far this input lies from its training values",
    )


def waivers_of(args: argparse.Namespace) -> dict[str, Any]:
    """The fields of `Waivers`."""
    return {"accept_blanks": args.accept_blanks, "accept_shift": args.accept_shift}
