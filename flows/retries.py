"""Tasks that are tried again after a passing fault, and only then."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun

from evenodds.errors import PassingError, explained

P = ParamSpec("P")
R = TypeVar("R")

# Seconds before each new try. A person at the terminal should hear of an outage sooner than a schedule does.
UNATTENDED = (10.0, 60.0, 300.0)
ATTENDED = (1.0, 3.0)


def retried(name: str, step: Callable[P, R], delays: tuple[float, ...]) -> Task[P, R]:
    return task(
        name=name,
        task_run_name=name,
        retries=len(delays),
        retry_delay_seconds=list(delays),
        retry_condition_fn=_is_passing,
        cache_policy=NO_CACHE,
    )(step)


def _is_passing(task: Task[..., Any], task_run: TaskRun, state: State[Any]) -> bool:
    error = state.data
    if passing := isinstance(error, BaseException) and isinstance(failure := explained(error), PassingError):
        print(f"  trying again: {failure}", flush=True)
    return passing
