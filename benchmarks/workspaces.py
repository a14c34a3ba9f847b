"""Shared by the benchmarks that run commands: a command's time and memory, and a Prefect server to report to."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from evenodds.telemetry import switch_off_telemetry


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process


def run(folder: Path, line: str, **environment: str) -> Cost:
    """Run a command to its end. Being held back by the gate counts as an end."""
    switch_off_telemetry()
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            shlex.split(line), cwd=folder, env=os.environ | {"PATH": path} | environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 3):
            log.seek(0)
            sys.exit(f"{line} failed:\n{log.read()}")
    return Cost(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, which is also Prefect's home, so that no benchmark touches the user's own servers."""
    with tempfile.TemporaryDirectory() as folder:
        switch_off_telemetry()
        for name in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL", "PREFECT_PROFILE"):
            os.environ.pop(name, None)
        os.environ["PREFECT_HOME"] = str(Path(folder, "prefect"))
        yield Path(folder)
