"""The one home of MLflow: the store, runs, logged models, the registry and the model server."""

import logging
import os

# MLflow would wait four minutes for a server that is down. The flow does the retrying.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
# This one logs a traceback for errors that it also raises, and that become messages.
logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: record.exc_info is None)
