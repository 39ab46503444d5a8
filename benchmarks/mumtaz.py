"""Figures on the real Mumtaz cohort that take several studies: seeds, shuffled labels, and each paper's features.

Run as `python -m benchmarks.mumtaz FOLDER CACHE`.
"""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np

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

    def show(title: str, studies: list[eegdx.Study]) -> None:
        aucs = [study.metrics.query("level == 'subject' and metric == 'auc'").value.item() for study in studies]
        print(f"{title}: mean AUC {np.mean(aucs):.3f} of {np.round(aucs, 2)}", flush=True)

    seeds = [fit("starter/trees", {"seed": seed}) for seed in range(5)]
    show("Trees, seeds 0 to 4", seeds)

    used = seeds[0].table("recordings").query("status == 'used'")[["subject", "path", "label"]]
    tables = [scratch / f"shuffled-{seed}.csv" for seed in range(5)]
    for seed, table in enumerate(tables):
        used.assign(diagnosis=np.random.default_rng(seed).permutation(used.label)).to_csv(table, index=False)
    for config in ("starter/trees", "starter/eegnet"):
        show(f"{config}, shuffled", [fit(config, {"data.path": str(t), "trainer.max_epochs": 4}) for t in tables])

    for preset, layers in FEATURE_SETS.items():
        study = fit("starter/trees", *layers, {"features.preset": preset})
        scores = study.metrics.set_index("metric").loc[["auc", "balanced_accuracy"], ["value", "low", "high"]]
        print(f"XGBoost on {preset}, {len(study.predictions)} subjects:\n{scores.round(2)}", flush=True)
        print(study.table("recordings").groupby(["label", "status"]).components_removed.agg(["size", "mean"]).round(1))


if __name__ == "__main__":
    logging.getLogger("eegdx").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], sys.argv[2], Path(temporary))
