"""Shared by the benchmarks: timing, and the table of targets that each prints."""

import statistics
import time
from collections.abc import Callable


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The median wall time of `job`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def print_target(name: str, measured: str, target: str, met: bool) -> None:
    """One Markdown table row, as the docs show it."""
    print(f"| {name} | {measured} | {target} | {'met' if met else 'MISSED'} |", flush=True)
