"""XGBoost on the real Mumtaz cohort with each paper's cleaning and features.

Run as `python -m benchmarks.mumtaz FOLDER CACHE`.
"""

import logging
import sys
import tempfile
from pathlib import Path

import eegdx

FEATURE_SETS = {
    "confound": ["cleaning/confound", {"data.conditions": ["eyes_open", "eyes_closed"]}],
    "marker": ["marker/base", {"split.scheme": "kfold"}],
    "gsts": ["cleaning/gsts"],
    "emdd": ["cleaning/emdd"],
}


def main(folder: str, cache: str, scratch: Path) -> None:
    def fit(*layers: object) -> eegdx.Study:
        out = tempfile.mkdtemp(dir=scratch)
        return eegdx.fit({"data.path": folder, "cache": cache, "out": out, "analyses.confounds": None}, *layers)

    for preset, layers in FEATURE_SETS.items():
        study = fit("starter/trees", *layers, {"features.preset": preset})
        scores = study.metrics.set_index("metric").loc[["auc", "balanced_accuracy"], ["value", "low", "high"]]
        print(f"XGBoost on {preset}, {len(study.predictions)} subjects:\n{scores.round(2)}", flush=True)
        print(study.table("recordings").groupby(["label", "status"]).components_removed.agg(["size", "mean"]).round(1))


if __name__ == "__main__":
    logging.getLogger("eegdx").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], sys.argv[2], Path(temporary))
