from hypothesis import settings

from evenodds.telemetry import switch_off_telemetry

switch_off_telemetry()
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")
