"""Shared by the benchmarks that run commands: a command's time and memory, and a place to run it."""

import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from evenodds._support.telemetry import switch_off_telemetry


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the highest total over the command and all that it starts, sampled ten times a second
    printed: str


def run(folder: Path, line: str, **environment: str) -> Cost:
    """Run a command to its end. Being held back by the gate counts as an end."""
    switch_off_telemetry()
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    totals, ended = [0], threading.Event()

    def watch(pid: int) -> None:
        while not ended.wait(0.1):
            with suppress(psutil.Error):
                top = psutil.Process(pid)
                totals.append(sum(one.memory_info().rss for one in [top, *top.children(recursive=True)]))

    start = time.perf_counter()
    with subprocess.Popen(
        shlex.split(line),
        cwd=folder,
        env=os.environ | {"PATH": path} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        threading.Thread(target=watch, args=[process.pid], daemon=True).start()
        printed = process.communicate()[0]
    ended.set()
    if process.returncode not in (0, 3):
        sys.exit(f"{line} failed:\n{printed}")
    return Cost(time.perf_counter() - start, max(totals) / 1e6, printed)


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, which is also Prefect's home, so that no benchmark touches the user's own servers."""
    with tempfile.TemporaryDirectory() as folder:
        keep_to_this_machine(Path(folder, "prefect"))
        yield Path(folder)


def keep_to_this_machine(prefect_home: Path) -> None:
    """Whatever this process starts from now on leaves the user's own servers and profiles alone. Tests use it too."""
    switch_off_telemetry()
    for name in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL", "PREFECT_API_KEY", "PREFECT_PROFILE"):
        os.environ.pop(name, None)
    os.environ["PREFECT_HOME"] = str(prefect_home)
