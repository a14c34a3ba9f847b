"""Failures that are reported as a message and an exit code, without a traceback."""

import errno

HELD_BACK_CODE = 3
DISK_FULL = "The disk is full. Free some space and run again."


class EvenoddsError(Exception):
    """A failure whose message says all that the user needs."""

    exit_code = 1
    unabridged: str | None = None  # for the terminal, if the message has had cells of the data taken out for logs


class InputError(EvenoddsError, ValueError):
    """Bad data or settings: trying again cannot help. The message names the cause and the way out."""

    exit_code = 2


class PassingError(EvenoddsError):
    """A fault that may go away by itself, such as a server that does not answer. Flows retry it."""

    exit_code = 75  # EX_TEMPFAIL


class BusyError(PassingError):
    """Another run holds the workspace."""


def explained(error: BaseException) -> EvenoddsError | None:
    """The error as a message for the user, or None if it is a fault in the program and deserves a traceback."""
    if isinstance(error, EvenoddsError):
        return error
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return PassingError(f"{DISK_FULL} ({error})")
        if isinstance(error, ConnectionError | TimeoutError):
            return PassingError(str(error))
        return InputError(str(error))
    return None
