"""Prefect flows: the only code that knows about time, retries and clusters."""

from evenodds._support.telemetry import switch_off_telemetry

switch_off_telemetry()
