"""Times the default study, and compares its medians with those that the FairBalance paper publishes."""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.workspaces import run, scratch

KEYS = ["dataset", "treatment", "split", "metric"]


def compared(results: Path, published: Path) -> pd.DataFrame:
    """Each published tabular median, times aside, beside ours and the distance allowed between them."""
    theirs = pd.read_csv(published).query("dataset != 'scut' and metric != 'seconds'")
    repeats = pd.read_csv(results).melt(KEYS[:3], list(theirs["metric"].unique()), "metric", "ours")
    both = theirs.join(repeats.groupby(KEYS)["ours"].median(), on=KEYS)
    both["allowed"] = 0.01 + 0.75 * both["iqr"]
    both["used"] = (both["ours"] - both["median"]).abs() / both["allowed"]
    both["close"] = both["used"] <= 1
    return both


def print_agreement(both: pd.DataFrame) -> None:
    close = both["close"]
    measured = f"{close.sum()} of {len(close)} ({close.mean():.1%})"
    print(f"Published medians within 0.01 + 0.75 × IQR: {measured}")
    print(both.groupby("treatment", sort=False)["close"].agg(close="sum", published="size").to_string())
    print("Those outside that distance, then the five furthest inside it. `used` is the share of the allowed distance.")
    furthest = both.sort_values("used", ascending=False, na_position="first").head((~close).sum() + 5)
    print(furthest[[*KEYS, "median", "iqr", "ours", "used"]].round(3).to_string(index=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("published", type=Path, nargs="?", help="a CSV of dataset,treatment,split,metric,median,iqr")
    parser.add_argument("--results", type=Path, help="compare this results.csv, and run no study")
    args = parser.parse_args()
    if args.results and not args.published:
        parser.error("--results needs the published medians to compare with")
    with scratch() as folder:
        if args.results is None:
            cost = run(folder, "evenodds study --out study")
            measured = f"{cost.seconds:.0f} s, {cost.megabytes:.0f} MB"
            print(f"The default study, 2,400 fits, from a cold start: {measured}")
        if args.published:
            print_agreement(compared(args.results or folder / "study" / "results.csv", args.published))


if __name__ == "__main__":
    main()
