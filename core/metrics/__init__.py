"""Statistics for judging a risk model: arrays in, small frozen records out."""

from .agreement import kappa, kappa_estimate
from .bootstrap import MIN_PER_CLASS
from .discrimination import (
    auprc,
    auprc_difference,
    auprc_estimate,
    auroc,
    auroc_difference,
    auroc_estimate,
    false_alarms,
    false_alarms_difference,
    pr_curve,
    roc_curve,
)
from .estimates import Curve, Estimate
from .groups import Comparison, Summary, compare_means, compare_proportions
from .net_benefit import DecisionCurve, decision_curve, net_benefit_difference
from .proportions import proportion
from .reliability import Calibration, CalibrationBin, calibration
from .survival import concordance, concordance_estimate, failure_curve
from .thresholds import CountsPer100, ThresholdMetrics, at_threshold, counts_per_100

__all__ = [
    "MIN_PER_CLASS",
    "Calibration",
    "CalibrationBin",
    "Comparison",
    "CountsPer100",
    "Curve",
    "DecisionCurve",
    "Estimate",
    "Summary",
    "ThresholdMetrics",
    "at_threshold",
    "auprc",
    "auprc_difference",
    "auprc_estimate",
    "auroc",
    "auroc_difference",
    "auroc_estimate",
    "calibration",
    "compare_means",
    "compare_proportions",
    "concordance",
    "concordance_estimate",
    "counts_per_100",
    "decision_curve",
    "failure_curve",
    "false_alarms",
    "false_alarms_difference",
    "kappa",
    "kappa_estimate",
    "net_benefit_difference",
    "pr_curve",
    "proportion",
    "roc_curve",
]
