"""Twenty scheduled runs in a row on Adult, whose source changes after each: it grows, and four times it breaks."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pandas as pd

from benchmarks.workspaces import run, scratch
from evenodds._support.files import replacing
from evenodds.datasets import read_dataset
from evenodds.flows.server import prefect_server

RUNS = 20
FAULTS = {
    5: ("emptied", lambda rows: rows.head(0)),
    9: ("cut to half", lambda rows: rows.head(len(rows) // 2)),
    13: ("a group is gone", lambda rows: rows[(rows["sex"] == "Male") | (rows["race"] == "White")]),
    17: ("labels shuffled", lambda rows: rows.assign(income=rows["income"].sample(frac=1, random_state=0).to_numpy())),
}


def write_source(adult: pd.DataFrame, number: int, path: Path) -> str:
    name, change = FAULTS.get(number, ("grown", lambda rows: rows))
    rows = change(adult.head(len(adult) - 700 * (RUNS - number)))
    with replacing(path) as draft:
        rows.to_csv(draft, index=False)
    return f"{name}, {len(rows):,} rows"


def finished(url: str) -> list[str]:
    """The states of the runs that have ended, other than those skipped because one was still going."""
    query = {"flow_runs": {"state": {"name": {"any_": ["Completed", "HeldBack", "Failed", "Crashed"]}}}}
    found = httpx.post(f"{url}/flow_runs/filter", json=query | {"sort": "START_TIME_ASC"}, timeout=60).json()
    return [flow_run["state_name"] for flow_run in found]


def main() -> None:
    adult = read_dataset("adult-full").sample(frac=1, random_state=0)
    with scratch() as folder, prefect_server(0) as url:
        root, source = folder / "adult", folder / "adult.csv"
        write_source(adult, 1, source)
        rules = "--label income --favorable >50K --sensitive sex race==White --drop fnlwgt education"
        run(folder, f"evenodds init adult --data adult.csv {rules}")
        command = [sys.executable, "-m", "evenodds", "schedule", "--cron", "* * * * * */10"]
        with (folder / "schedule.log").open("w") as log:
            schedule = subprocess.Popen(
                command, cwd=root, env=os.environ | {"PREFECT_API_URL": url}, stdout=log, stderr=log
            )
        try:
            print("| Run | Source | State | Champion | Failed rules |\n|---|---|---|---|---|")
            champion = None
            for number in range(1, RUNS + 1):
                change = write_source(adult, number, source)
                while len(states := finished(url)) < number:
                    if schedule.poll() is not None:
                        sys.exit((folder / "schedule.log").read_text())
                    time.sleep(0.3)
                record = json.loads((root / "reports" / "gate.json").read_text())
                champion = record.get("champion", champion)
                failed = record.get("stage") or ", ".join(r["name"] for r in record["rules"] if not r["passed"])
                print(f"| {number} | {change} | {states[number - 1]} | {champion} | {failed} |", flush=True)
        finally:
            schedule.terminate()
            schedule.wait()
        run(root, f"evenodds predict {source} -o decisions.csv")
        print(f"The champion, version {champion}, decided {len(pd.read_csv(root / 'decisions.csv')):,} rows.")


if __name__ == "__main__":
    main()
