import os
import signal
import warnings

import pytest
from joblib import delayed

from offvent.core.errors import UserError
from offvent.core.storage.processes import in_workers


def test_workers_keep_values_and_interrupts_to_themselves_and_a_killed_one_is_explained():
    def manners():
        return warnings.formatwarning("MRN 123", UserWarning, "a.py", 1), signal.getsignal(signal.SIGINT)

    before = signal.getsignal(signal.SIGINT)
    with pytest.raises(UserError, match="lack of memory"):
        list(in_workers([delayed(os._exit)(9)], 2))
    assert list(in_workers([delayed(manners)()], 2)) == [("a.py:1: UserWarning\n", signal.SIG_IGN)]
    assert signal.getsignal(signal.SIGINT) == before
