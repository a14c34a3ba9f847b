"""Each public function and command on a small and a large input, with peak memory, beside its peer."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import httpx
import pandas as pd
import psutil

from benchmarks.calls import patients
from benchmarks.timing import seconds
from benchmarks.workspaces import Cost, run, scratch
from evenodds.flows.server import prefect_server

SIZES = (5_000, 300_000)
CHECKOUT = Path(__file__).parent.parent
CALLS = {
    "weights": ("`sample_weights`", "pandas `groupby`"),
    "audit": ("`audit`", "fairlearn `MetricFrame`"),
    "fit": ("`FairClassifier.fit`", "scikit-learn `Pipeline`"),
    "predict": ("`FairClassifier.predict`", "scikit-learn `Pipeline`"),
    "score": ("`fairness_scorer`", "fairlearn's metric"),
    "equalize": ("Equalized boosting", "fairlearn `ThresholdOptimizer`"),
    "svm": ("`FairSVC.fit`", "`SVC`; when large, `Nystroem` and `LinearSVC`"),
}
RULES = "--label referred --favorable yes --sensitive sex origin"
AUDIT_SCRIPT = """
import pandas
from fairlearn.metrics import MetricFrame, false_positive_rate as fpr, true_positive_rate as tpr
rows = pandas.read_csv("decisions.csv")
y, said = rows["referred"] == "yes", rows["prediction"] == "yes"
print(MetricFrame(metrics={"tpr": tpr, "fpr": fpr}, y_true=y, y_pred=said, sensitive_features=rows[["sex", "origin"]]))
"""
CHAMPION = "-m models:/clinic@champion --env-manager local"
Row = tuple[str, Cost, str, Cost | None]


def functions(rows: int) -> Iterator[Row]:
    def call(name: str) -> Cost:
        cost = run(CHECKOUT, f"python -m benchmarks.calls {name} {rows}")
        return cost._replace(seconds=float(cost.printed.splitlines()[-1]))

    for name, (ours, peer) in CALLS.items():
        yield ours, call(name), peer, call(f"{name}_peer")


def commands(folder: Path, rows: int) -> Iterator[Row]:
    root, table = folder / "clinic", patients(rows)

    def ours(line: str, peer: str = "", peer_line: str = "", place: Path = root) -> Row:
        cost = run(place, f"evenodds {line}")
        return f"`evenodds {line.split()[0]}`", cost, peer, run(place, peer_line) if peer else None

    table.head(rows * 9 // 10).to_csv(folder / "rows.csv", index=False)
    yield ours(f"init clinic --data rows.csv {RULES}", place=folder)
    # Wide enough that both runs promote, which the later commands need.
    params = root / "params.yaml"
    params.write_text(params.read_text().replace("tolerance: 0.1", "tolerance: 0.3"))
    run(root, "evenodds run")
    table.to_csv(folder / "rows.csv", index=False)
    yield ours("run --ignore-champion")
    yield ours("status")
    yield ours(
        "predict ../rows.csv -o decisions.csv --keep referred sex origin",
        "`mlflow models predict`",
        f"mlflow models predict {CHAMPION} -t csv -i ../rows.csv -o decisions.json",
    )
    (root / "peer.py").write_text(AUDIT_SCRIPT)
    yield ours(f"audit decisions.csv {RULES} --prediction prediction", "pandas and fairlearn", "python peer.py")
    yield ours("monitor ../rows.csv")
    yield f"`evenodds serve`, a request of {rows // 100:,} rows", request(root, table.head(rows // 100)), "", None
    yield ours("rebuild")
    yield ours("rollback")
    yield ours("study --datasets workspace --treatments none,fairbalance --repeats 3")


def request(root: Path, table: pd.DataFrame) -> Cost:
    command = [sys.executable, "-m", "evenodds", "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stdout or [] if (found := re.search(r"http\S+", line)))
            time.sleep(1)
            with httpx.Client(headers={"Content-Type": "application/json"}) as client:
                body = f'{{"dataframe_records": {table.to_json(orient="records")}}}'
                taken = seconds(lambda: client.post(url, content=body).raise_for_status(), 15)
            return Cost(taken, psutil.Process(server.pid).memory_info().rss / 1e6, "")
        finally:
            server.terminate()


def shown(cost: Cost | None) -> str:
    return "" if cost is None else f"{cost.seconds:.3g} s, {cost.megabytes:,.0f} MB"


def main() -> None:
    with scratch() as folder, prefect_server(0) as url:
        os.environ["PREFECT_API_URL"] = url
        for rows in SIZES:
            print(f"\n| {rows:,} rows | evenodds | Peer | Peer's cost | Times as fast |\n|---|---|---|---|---|")
            (place := folder / str(rows)).mkdir()
            for name, ours, peer, theirs in chain(functions(rows), commands(place, rows)):
                ratio = f"{theirs.seconds / ours.seconds:.1f}" if theirs else ""
                print(f"| {name} | {shown(ours)} | {peer} | {shown(theirs)} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
