"""A small model of NIV against HFNC for the shared simulated hospital."""

from core.commands.support import trained
from core.jobs import quietly
from core.support.choices import Choices

TINY = {"members": 2, "max_epochs": 3}


def support_model(site):
    """Trained once for all workers, under the job's lock. It has learnt little, so its advice means nothing."""
    return trained(site, site.dataset(), Choices(), quietly, settings=TINY)
