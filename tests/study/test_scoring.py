import numpy as np
import pytest
from scipy.special import expit

from coterie.core.metrics import METRICS
from coterie.study.scoring import score_parts


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("name", METRICS)
def test_the_parts_spread_as_the_score_does_over_new_samples(name, copies):
    metric, rng, scores, errors = METRICS[name], np.random.default_rng(0), [], []
    groups = np.repeat(np.arange(300), copies) if copies > 1 else None
    for at in range(300):
        chances = expit(rng.normal(-1, 2, 300))
        truth = np.repeat(rng.random(300) < chances, copies).astype(int)
        probabilities = np.repeat(np.c_[1 - chances, chances], copies, axis=0)
        scores.append(metric.score(truth, probabilities))
        if at < 12:
            parts = score_parts(metric, truth, probabilities, None, groups)
            assert parts.mean() == pytest.approx(scores[-1])
            errors.append(parts.std(ddof=1) / np.sqrt(len(parts)))
    assert np.mean(errors) == pytest.approx(np.std(scores), rel=0.2)
