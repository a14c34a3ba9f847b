"""A loan book of 30 columns through the pipeline: `python -m benchmarks.size`.

By default, a million rows with logistic regression beside the bare script. With `--large`, the default candidates
on one million rows and on ten million, which needs 8 GB of memory, 5 GB of disk and about six minutes.
"""

import argparse
import shutil
from pathlib import Path

from ruamel.yaml import YAML

from benchmarks.tables import write_loans
from benchmarks.workspaces import Cost, run, scratch
from evenodds.flows.server import prefect_server

MILLION = 1_000_000


def shown(cost: Cost) -> str:
    return f"{cost.seconds:.1f} s, {cost.megabytes / 1000:.1f} GB"


def workspace(folder: Path, rows: int) -> Path:
    write_loans(folder / "loans.csv", rows)
    cost = run(folder, f"evenodds init {rows} --data loans.csv --label approved --favorable yes --sensitive sex race")
    print(f"`evenodds init` on {rows:,} rows: {shown(cost)}", flush=True)
    return folder / str(rows)


def beside_the_bare_script(folder: Path) -> None:
    root, yaml = workspace(folder, MILLION), YAML()
    params = yaml.load(root / "params.yaml")
    candidates = params["train"]["candidates"]
    params["train"]["candidates"] = {name: one for name, one in candidates.items() if one["model"] == "logistic"}
    yaml.dump(params, root / "params.yaml")
    served, alone = (shutil.copytree(root, folder / name, symlinks=True) for name in ("served", "alone"))

    bare = run(folder, f"python '{Path(__file__).with_name('bare.py')}' loans.csv")
    print(f"The bare script: {shown(bare)}", flush=True)
    costs = {"`dvc repro`": run(root, "dvc repro")}
    with prefect_server(0) as url:
        costs["`evenodds run` with a Prefect server"] = run(served, "evenodds run", PREFECT_API_URL=url)
    costs["`evenodds run` without one"] = run(alone, "evenodds run")
    for name, cost in costs.items():
        print(f"{name}, a million rows: {shown(cost)}, {cost.seconds / bare.seconds:.2f}× the bare script")


def at_ten_million(folder: Path) -> None:
    small, large = (run(workspace(folder, rows), "evenodds run") for rows in (MILLION, 10 * MILLION))
    print(f"`evenodds run` on a million rows: {shown(small)}")
    print(f"`evenodds run` on ten million rows: {shown(large)}, {large.seconds / small.seconds:.1f}× the time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="ten million rows against one million")
    benchmark = at_ten_million if parser.parse_args().large else beside_the_bare_script
    with scratch() as folder:
        benchmark(folder)


if __name__ == "__main__":
    main()
