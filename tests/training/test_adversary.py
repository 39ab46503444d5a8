from dataclasses import replace

import numpy as np
import pytest

from eegdx.evaluation.metrics import headline
from eegdx.learning import FitContext
from eegdx.training import Adversary
from tests.simulated import EEGNET, simulated


@pytest.mark.slow
def test_an_adversary_holds_up_where_the_confound_is_reversed(tmp_path):
    gains = []
    for seed in range(3):
        train = simulated(tmp_path, seed, effect=2, age_confound=1.5)
        reverse = simulated(tmp_path, 100 + seed, effect=2, age_confound=-1.5)
        plain, resistant = (
            learner.fit(train, train.select([]), FitContext(seed=seed)).predict(reverse.blinded())
            for learner in (EEGNET, replace(EEGNET, adversary=Adversary(confounds=("age",))))
        )
        gains.append(headline(resistant, reverse.labels, train.target) - headline(plain, reverse.labels, train.target))
    assert np.mean(gains) > 0.05
