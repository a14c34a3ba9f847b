"""The study flow: load the data sets, fit what is not yet fitted, write the tables and the page, and log them."""

import tempfile
from functools import partial
from pathlib import Path

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from evenodds.flows.cluster import cluster_workers
from evenodds.flows.retries import ATTENDED, retried
from evenodds.study.design import StudyResults
from evenodds.study.ledger import open_ledger
from evenodds.study.page import ALWAYS_WRITTEN, publish
from evenodds.study.plan import Request
from evenodds.study.running import local_workers
from evenodds.tasks import study as steps

# The ledger is the cache, and it outlives Prefect's database.
_task = task(cache_policy=NO_CACHE, persist_result=False)


@flow(name="study", persist_result=False)
def study(out: Path, request: Request, jobs: int | None = None, cluster: str | None = None) -> tuple[StudyResults, str]:
    """Run or resume a study in `out`, on local processes or a Dask cluster. Gives the results and MLflow's link."""
    workers = partial(cluster_workers, cluster) if cluster else partial(local_workers, jobs)
    with tempfile.TemporaryDirectory() as scratch:
        subjects = [
            retried(f"load {name}", steps.load, ATTENDED)(name, request, Path(scratch)) for name in request.names
        ]
        facts = steps.facts(request, subjects)
        with open_ledger(out) as ledger:
            ledger.refuse_others(ALWAYS_WRITTEN)
            results = _task(steps.fit)(subjects, ledger, workers)
            _task(publish)(results, request.design, facts, ledger)
            return results, retried("log", steps.log, ATTENDED)(results, request.preset, facts, ledger)
