"""Keeps Prefect, MLflow, Great Expectations, DVC and the model hub from reporting home."""

import os

SWITCHES = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}


def switch_off_telemetry() -> None:
    """Call before importing any of those tools. Child processes inherit the switches."""
    for name, value in SWITCHES.items():
        os.environ.setdefault(name, value)
