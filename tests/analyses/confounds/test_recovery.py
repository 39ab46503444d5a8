"""XGBoost and EEGNet on simulated signals, in which a confound, or a confound and a true effect, part the groups."""

import pandas as pd
import pytest

from eegdx.analyses.confounds import ConfoundControls, ConfoundTest
from eegdx.evaluation.splits import SplitSettings
from eegdx.learning import FitContext
from tests.confounded import MemoryStudy, table_of
from tests.simulated import EEGNET, XGBOOST, simulated

pytestmark = pytest.mark.slow
CONFOUNDING = {"age": {"age_confound": 1.5}, "site": {"site_confound": 0.7}}


def findings(folder, confound, effect, seed):
    """A row per model: its AUC, the p-value beyond the confound, and its AUC with its lower bound under matching."""
    data = simulated(folder, seed, effect, **CONFOUNDING[confound])
    split = SplitSettings(folds=3, validation_fraction=0)
    study = MemoryStudy(data, {"xgboost": XGBOOST, "eegnet": EEGNET}, (confound,), split, FitContext(seed=seed))
    beyond = table_of(ConfoundTest(permutations=39).run(study, folder), "confounds").set_index("model")
    section = ConfoundControls(residualise=(), subsamples=0, network_subsamples=0).run(study, folder)
    matched = table_of(section, "controls").query("control == 'matched' and metric == 'auc'").set_index("model")
    return beyond[["score", "p_value"]].assign(matched=matched.score, low=matched.low)


@pytest.mark.parametrize("confound", CONFOUNDING)
@pytest.mark.parametrize("effect", [0, 4])
def test_only_a_true_effect_survives_in_four_of_five_seeds(confound, effect, tmp_path):
    found = pd.concat(findings(tmp_path, confound, effect, seed) for seed in range(5))
    judgements = pd.DataFrame(
        {
            "well above chance": found.score > 0.65,
            "beyond the confound": (found.p_value <= 0.05) == bool(effect),
            "under matching": (found.low > 0.5) == bool(effect),
        }
    )
    assert judgements.groupby("model").sum().min(axis=None) >= 4
