"""The body of a request to the model server as raw rows. Its forms are those of MLflow's scoring protocol."""

import json
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evenodds.errors import InputError
from evenodds.sources.limits import MAX_REQUEST_BYTES, check_limit
from evenodds.sources.reader import read_request
from evenodds.tables.schema import Schema

CSV, JSON, PARQUET = CONTENT_TYPES = ("text/csv", "application/json", "application/vnd.apache.parquet")
_JSON_FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")


def request_rows(body: bytes, content_type: str, schema: Schema | None) -> pd.DataFrame:
    if content_type == JSON:
        return _json_rows(body)
    if content_type == PARQUET:
        _check_cells(body)
    # Answers are paired with rows by position, so an empty row needs one too.
    options = {"format": "csv" if content_type == CSV else "parquet", "empty_rows": True}
    return read_request(body, options=options, schema=schema)


def _check_cells(body: bytes) -> None:
    """A few bytes of Parquet can stand for any number of rows. It may hold as many cells as a CSV request could."""
    try:
        announced = pq.read_metadata(pa.BufferReader(body))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The request is not a Parquet file: {error}") from None
    cells = announced.num_rows * announced.num_columns
    check_limit("The request", cells, MAX_REQUEST_BYTES // 2, "cells", "Send fewer rows at a time.")


def _json_rows(body: bytes) -> pd.DataFrame:
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The request is not valid JSON: {error}.") from None
    forms = [form for form in _JSON_FORMS if form in request] if isinstance(request, dict) else []
    if len(forms) != 1:
        raise InputError(f"The request must be a JSON object with exactly one of the keys {', '.join(_JSON_FORMS)}.")
    try:
        return _frame(forms[0], request[forms[0]])
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"The request's {forms[0]} is not a table with named columns: {error}.") from None


def _frame(form: str, content: Any) -> pd.DataFrame:
    """Cells keep their JSON types: beside a null, pandas would make floats of long whole numbers."""
    if form == "dataframe_split":
        if any(len(row) != len(content["columns"]) for row in content["data"]):
            raise ValueError("each row needs one value for each column")
        return pd.DataFrame(content["data"], columns=content["columns"], dtype=object)
    if isinstance(content, dict) and not any(isinstance(values, list) for values in content.values()):
        content = [content]
    return pd.DataFrame(content, dtype=object)
