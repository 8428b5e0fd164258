import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from core import metrics


def test_kappa_equals_scikit_learn_on_explicit_samples(cohort, assert_resampled):
    def swapped(first, second, samples):
        return metrics.kappa_estimate(second, first, samples=samples)

    assert_resampled(swapped, cohen_kappa_score, cohort.outcome, second=cohort.risk > 0.3)


def test_kappa_takes_named_labels_that_one_rater_never_uses():
    first = ["weak", "strong", "absent", "weak", "strong", "strong"]
    second = ["weak", "strong", "weak", "strong", "strong", "strong"]
    assert metrics.kappa(first, second) == pytest.approx(cohen_kappa_score(first, second))


def test_full_agreement_has_a_value_but_no_interval():
    labels = [0, 1] * 20
    assert metrics.kappa(labels, labels) == 1
    assert metrics.kappa_estimate(labels, labels) is None


@pytest.mark.parametrize("labels", [[], ["weak"] * 30])
def test_kappa_needs_two_labels(labels):
    assert np.isnan(metrics.kappa(labels, labels))
    assert metrics.kappa_estimate(labels, labels) is None
