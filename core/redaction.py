"""Keeps patient data off the console. Libraries quote values in their errors, so only the type and place are kept."""

import logging
import os
import sys
import threading
import traceback
import warnings
from typing import Any

from .errors import UserError

FULL_ERRORS_VARIABLE = "OFFVENT_FULL_ERRORS"
# Its errors are the sign-in service's, which an admin needs and which hold nothing of a patient's.
_SIGN_IN_LOGGER = "streamlit.web.server.starlette.starlette_auth_routes"


def describe(error: BaseException) -> str:
    """Format an `error`'s traceback and its causes, leaving out every message but a `UserError`'s."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    return "\n\nwhich led to:\n\n".join(
        f"Traceback (most recent call last):\n{''.join(traceback.format_tb(each.__traceback__))}{_summary(each)}"
        for each in reversed(chain)
    )


def redact_errors() -> None:
    """Keep exceptions' messages off the console.

    For the rest of this process: in logs, in warnings, and where an exception ends a thread or the program.
    """
    if os.environ.get(FULL_ERRORS_VARIABLE) == "1":
        return
    logging.setLogRecordFactory(_redacted_record)
    warnings.formatwarning = _redacted_warning
    sys.excepthook = lambda kind, error, trace: _print(error)
    threading.excepthook = lambda raised: _print(raised.exc_value)
    sys.unraisablehook = lambda raised: _print(raised.exc_value)


def _summary(error: BaseException) -> str:
    name = type(error).__qualname__
    if isinstance(error, UserError):
        return f"{name}: {error}"
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return f"{name}: {os.strerror(error.errno)}"
    return f"{name} (its message is withheld, as it could hold patient data)"


def _print(error: BaseException | None) -> None:
    if isinstance(error, Exception):
        print(describe(error), file=sys.stderr)


def _redacted_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
    record = logging.LogRecord(*args, **kwargs)
    if record.name == _SIGN_IN_LOGGER:
        return record
    if record.exc_info and record.exc_info[1]:
        record.exc_text, record.exc_info = describe(record.exc_info[1]), None
    if isinstance(record.msg, BaseException):
        record.msg = _summary(record.msg)
    if isinstance(record.args, tuple):
        record.args = tuple(_summary(each) if isinstance(each, BaseException) else each for each in record.args)
    return record


def _redacted_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, line: str | None = None
) -> str:
    return f"{filename}:{lineno}: {category.__name__}\n"
