import os
import subprocess
import sys

from offvent.core.redaction import FULL_ERRORS_VARIABLE
from offvent.core.resources import ROOT

FAILING = """
import logging, sys, threading, warnings
from core.redaction import redact_errors
from core.errors import UserError

def read_cell():
    try:
        float(sys.argv[1])
    except ValueError as error:
        raise KeyError(sys.argv[1]) from error

redact_errors()
try:
    read_cell()
except KeyError as error:
    logging.exception("Uncaught")
    logging.error("Failed: %s", error)
    logging.error(error)
logging.error("Refused: %s", UserError("Give another folder."))
warnings.warn(sys.argv[1])
thread = threading.Thread(target=read_cell)
thread.start()
thread.join()
read_cell()
"""


def console(full):
    environment = os.environ | {FULL_ERRORS_VARIABLE: full}
    command = [sys.executable, "-c", FAILING, "A-PATIENT"]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True).stderr


def test_errors_keep_their_type_and_place_but_not_their_message():
    redacted = console("")
    assert "A-PATIENT" not in redacted
    assert redacted.count("line 8, in read_cell") == redacted.count("ValueError") == 3
    assert "UserWarning" in redacted
    assert "Give another folder." in redacted
    assert "A-PATIENT" in console("1")
