"""A whole 5-fold study at 26 × 1000 from cached epochs: `eegdx fit` against the plain loop in `plain_loop.py`.

Run as `python -m benchmarks.study EEGNet` or `... EEGConformer`. The cohort is simulated. Each side is a new process
that may use every core, and is timed from its start to its end. Both have the same folds, batch size and number of
steps. eegdx also writes checkpoints and a report. Two things happen before the clock starts: the baseline picks its
fastest precision and loader, and eegdx compiles its CPU kernels, which it does once after it is installed.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import eegdx
from eegdx.core.config.components import Component
from eegdx.core.tasks import run_here
from eegdx.learning import FitContext
from eegdx.study.config import load_config
from eegdx.study.steps.opening import open_on_files
from eegdx.training import NeuralLearner

CHANNELS = "Fp1 Fp2 F7 F3 Fz F4 F8 FC3 FCz FC4 T7 C3 Cz C4 T8 CP3 CPz CP4 P7 P3 Pz P4 P8 O1 Oz O2"
COHORT = {"seconds": 64, "sfreq": 500, "effect": 5, "conditions": ["eyes_closed"]}
TRAINING = {
    "EEGNet": {"passes": 15, "learning_rate": 0.002, "trial_steps": 8},
    "EEGConformer": {"passes": 2, "learning_rate": 0.0005, "trial_steps": 2},
}


def timed(*arguments: object) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - start, done.stdout


def main(network: str, root: Path, accelerator: str = "cpu", passes: int = 0, subjects: int = 40) -> None:
    training = TRAINING[network] | {"accelerator": accelerator} | ({"passes": passes} if passes else {})
    model = {"network": f"eegdx.models.{network}", "learning_rate": training["learning_rate"], "patience": None}
    config = {
        "out": str(root / "study"),
        "cache": str(root / "cache"),
        "data": {"simulate": COHORT | {"subjects": subjects, "channels": CHANNELS.split()}},
        "cleaning": {"sfreq": None, "rejection": {"robust_z": None}},
        "trainer": {"max_epochs": training["passes"], "accelerator": accelerator},
        "models": {"network": {"class_path": "eegdx.training.NeuralLearner", "init_args": model}},
        "analyses": {"confounds": None},
    }
    (root / "config.yaml").write_text(json.dumps(config))
    opened = open_on_files(load_config([config]), run_here, check_models=False)
    data = opened.ingested.data
    # With Braindecode's own momentum the running statistics lag in a run this short, which would cost it accuracy.
    arguments = {"batch_norm_momentum": 0.1} if network == "EEGNet" else {}
    job = training | {
        "network": network,
        "arguments": arguments | {"n_chans": 26, "n_times": 1000, "n_outputs": 2},
        "files": {subject: str(own[0].folder / "epochs.npy") for subject, own in data.recordings.items()},
        "labels": data.labels.to_dict(),
        "folds": [{role: getattr(fold, role) for role in ("train", "validation", "test")} for fold in opened.folds],
    }
    (root / "job.json").write_text(json.dumps(job))

    plain = (Path(__file__).with_name("plain_loop.py"), root / "job.json")
    precision, workers = timed(*plain)[1].split()
    theirs, their_auc = timed(*plain, precision, workers)
    one_step = FitContext(seed=0, trainer={"accelerator": accelerator, "max_steps": 1})
    NeuralLearner(network=Component(model["network"])).fit(data, data.select([]), one_step)
    fit = ("-m", "eegdx", "fit", "--config", root / "config.yaml")
    ours, again = timed(*fit)[0], timed(*fit)[0]
    auc = eegdx.load(root / "study").metrics.query("level == 'subject' and metric == 'auc'").value.item()
    print(f"Plain loop ({precision}, {workers} loader workers): {theirs:.0f} s, AUC {float(their_auc):.2f}")
    print(f"eegdx fit: {ours:.1f} s, AUC {auc:.2f}; run again, {again:.1f} s")
    print(f"{network}: {theirs / ours:.1f}× faster")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1] if sys.argv[1:] else "EEGNet", Path(folder))
