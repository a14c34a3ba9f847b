"""Whether an error from a network library means that the other side is only down for now."""

from collections.abc import Iterator
from http import HTTPStatus

# botocore's, requests' and aiohttp's, by name: none derives from Python's own, and not all need be installed.
_BROKEN_CONNECTIONS = {"ConnectionError", "TimeoutError", "HTTPClientError", "ClientConnectionError", "RetryError"}


def is_outage(error: BaseException) -> bool:
    return any(_broke_connection(cause) or _is_busy_answer(cause) for cause in causes(error))


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, the one that led to it, and so on, as a traceback would show them."""
    cause: BaseException | None = error
    while cause is not None:
        yield cause
        cause = cause.__cause__ if cause.__suppress_context__ else cause.__context__


def _broke_connection(error: BaseException) -> bool:
    return any(kind.__name__ in _BROKEN_CONNECTIONS for kind in type(error).__mro__)


def _is_busy_answer(error: BaseException) -> bool:
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore's
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    else:
        status = getattr(response, "status_code", 0)
    return bool(status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR)
