"""The steps of a run. Each reads and writes files of a workspace; none imports Prefect."""
