"""Statistics for judging a risk model: arrays in, small frozen records out."""

from .discrimination import auroc, auroc_estimate
from .estimates import Estimate

__all__ = ["Estimate", "auroc", "auroc_estimate"]
