"""The steps of a run. Each reads and writes files of a workspace; none imports Prefect."""

from evenodds._support.telemetry import switch_off_telemetry

switch_off_telemetry()
