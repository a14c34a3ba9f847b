"""Prefect flows: the only code that knows about time, retries and clusters."""
