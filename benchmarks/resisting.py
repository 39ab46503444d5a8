"""What training against a confound gains and costs, on simulated cohorts with a true effect.

Run as `python -m benchmarks.resisting`. Each model trains on 120 subjects, of whom the patients are 1.5 standard
deviations older, and is tested on new cohorts. The last column trains and tests with no confound. Means of five seeds.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

from eegdx.evaluation.metrics import headline
from eegdx.learning import Balanced, FitContext
from eegdx.training import Adversary
from tests.simulated import EEGNET, XGBOOST, simulated

LEARNERS = {}
for name, learner in {"XGBoost": XGBOOST, "EEGNet": EEGNET}.items():
    LEARNERS[name] = learner
    for method in ("weights", "sampling"):
        LEARNERS[f"{name}, {method}"] = Balanced(learner=learner, confounds=("age",), method=method)
LEARNERS["EEGNet, adversary"] = replace(EEGNET, adversary=Adversary(confounds=("age",)))
TRIALS = {1.5: {"same gap": 1.5, "no gap": 0, "reversed gap": -1.5}, 0: {"never confounded": 0}}


def main(folder: Path) -> None:
    rows = []
    for seed in range(5):
        tests = {gap: simulated(folder, 100 + seed, effect=2, age_confound=gap) for gap in TRIALS[1.5].values()}
        for training_gap, test_gaps in TRIALS.items():
            train = simulated(folder, seed, effect=2, age_confound=training_gap)
            for name, learner in LEARNERS.items():
                model = learner.fit(train, train.select([]), FitContext(seed=seed))
                for title, gap in test_gaps.items():
                    rows.append((name, title, headline(model.predict(tests[gap]), tests[gap].labels, train.target)))
    table = pd.DataFrame(rows, columns=["model", "test", "auc"]).pivot_table("auc", "model", "test", sort=False)
    print(table.round(2).to_string())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
