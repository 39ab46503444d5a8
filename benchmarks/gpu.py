"""Checks that a GPU gives the CPU's results, and times both paths of the networks and a whole study on it.

Run as `python -m benchmarks.gpu`. It exits with status 1 if a check fails. With `cpu` as its argument, it runs the
same checks without a GPU, on a smaller cohort. All signals are simulated.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import step, study
from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.evaluation.metrics import headline
from eegdx.learning import FitContext
from eegdx.learning.importance import Gradients
from eegdx.training import FineTuningLearner, FusionLearner, NeuralLearner, RandomEEGPT, Speed, TrainedEncoder, devices
from tests.datasets import make_dataset, make_signal

EEGNET = NeuralLearner(batch_size=32, learning_rate=0.01)
LEARNERS = {
    "EEGNet": EEGNET,
    "EEGNet, data on the device": replace(EEGNET, speed=Speed(data_on_device=True, fused_optimizer=True)),
    "EEGConformer": NeuralLearner(network=Component("eegdx.models.EEGConformer", {"num_layers": 2}), batch_size=32),
    "fusion with EEGNet": FusionLearner(encoder=TrainedEncoder(batch_size=32), batch_size=32),
    "fusion with EEGPT": FusionLearner(encoder=RandomEEGPT(), batch_size=32, learning_rate=0.01),
    "fine-tuned EEGPT": FineTuningLearner(encoder=RandomEEGPT(), batch_size=32),
}
LIMITS = {"probabilities": 0.02, "attributions": 0.05}


def agrees(name: str, accelerator: str, root: Path) -> bool:
    """Trains at the default precision there, and runs the stored model on both devices, each with its own cache."""
    learner, results = LEARNERS[name], []
    signal = make_signal(("Fp1", "Fp2", "O1", "O2"), sfreq=256.0, n_times=256)
    for place, device in enumerate((accelerator, "cpu")):
        data = make_dataset(root / str(place), n_subjects=24, effect=2, signal=signal)
        train, test = data.select(data.subjects[:16]), data.select(data.subjects[16:])
        if not place:
            context = FitContext(seed=0, trainer={"accelerator": device, "max_epochs": 8})
            learner.fit(train, train.select([]), context).save(root / "model")
        model = learner.load(root / "model").placed({"accelerator": device})
        made = model.test(test.blinded(), FitContext(seed=0))
        found = model.channel_importance(test.select(test.subjects[:1]), Gradients(epochs_per_subject=1))
        results.append((made, np.array([*found.values.values()] or [np.nan])))
    (made, sizes), (expected, reference) = results
    errors = {
        "probabilities": np.abs(made.epoch_outputs - expected.epoch_outputs).max(),
        "attributions": np.abs(sizes - reference).max() / reference.max(),
    }
    auc = headline(made, test.labels, test.target)
    # Random weights need not find the planted effect.
    passed = all(errors[what] <= limit for what, limit in LIMITS.items()) and (auc > 0.9 or bool(learner.caveats()))
    differences = ", ".join(f"{what} differ by {error:.0e}" for what, error in errors.items())
    print(f"{'ok' if passed else 'FAILED':6} {name}: AUC {auc:.2f}; {differences}", flush=True)
    return passed


def rounding(accelerator: str, root: Path) -> None:
    """Says whether pretrained encoders could use bf16 by default."""
    data = make_dataset(root, 1, n_epochs=32, signal=make_signal(sfreq=256.0, n_times=256))
    where = (
        data.recordings["s000"][0],
        data.signal,
        np.arange(32),
        devices.inference_device({"accelerator": accelerator}),
    )
    full, half = (RandomEEGPT().embeddings(*where, precision) for precision in ("32-true", "bf16-mixed"))
    print(
        f"bf16's noise is {(half - full).std(0).mean() / full.std(0).mean():.0%} of the spread of EEGPT's embeddings."
    )


def time_paths(accelerator: str) -> None:
    """A GPU takes the plain path, since it launches fewer operations. This says whether that is the faster one."""
    (device, *_), precision = devices.placement({"accelerator": accelerator})
    for network in step.TURNS:
        step.compare(network, ["plain", "fast"], device, precision, turns=1 if accelerator == "cpu" else 50)


def main(accelerator: str = "gpu") -> int:
    start = time.perf_counter()
    print(f"On {devices.in_words({'accelerator': accelerator})}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        passed = [agrees(name, accelerator, Path(folder, str(number))) for number, name in enumerate(LEARNERS)]
        rounding(accelerator, Path(folder, "rounding"))
        time_paths(accelerator)
        study.main(
            "EEGNet", Path(folder), accelerator, **({"passes": 2, "subjects": 10} if accelerator == "cpu" else {})
        )
    print(f"This took {time.perf_counter() - start:.0f} s.")
    return int(not all(passed))


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except UserError as error:
        sys.exit(f"This benchmark needs a GPU. {error}")
