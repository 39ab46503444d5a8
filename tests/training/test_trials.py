"""How a network is served epochs that are locked to events."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from eegdx.data.cohort import Trials
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording
from eegdx.study.config import load_config
from eegdx.training.batches.augmentation import Augmenter
from eegdx.training.batches.datamodules import EpochDataModule
from eegdx.training.settings import Augmentation
from tests.datasets import BINARY, make_signal

SIGNAL = replace(make_signal(("Fz", "Pz")), conditions=("standard", "target")).locked_to(Trials((), (-0.2, 0.8), None))


def test_each_kind_of_event_counts_the_same(tmp_path):
    runs = []
    for value, (event, count) in enumerate([("standard", 16), ("target", 3)]):
        (tmp_path / event).mkdir()
        np.save(tmp_path / event / "epochs.npy", np.full((count, 2, SIGNAL.n_times), value, np.float32))
        runs.append(CleanRecording(tmp_path / event, event, count))
    data = Dataset(pd.Series({"s": 0}), pd.DataFrame(index=["s"]), {"s": tuple(runs)}, BINARY, SIGNAL)
    for batches in (
        EpochDataModule(data, batch_size=8).train_dataloader(),
        EpochDataModule(test=data).test_dataloader(),
    ):
        signals = torch.cat([batch.signals for batch in batches])
        assert len(signals) == 32 and signals.mean() == 0.5


def test_trials_are_shifted_in_time_only_on_request():
    rng = np.random.default_rng(0)
    assert not Augmenter(Augmentation(), SIGNAL).draw(50, rng).shifts.any()
    assert Augmenter(Augmentation(time_shift=0.02), SIGNAL).draw(50, rng).shifts.any()
    config = load_config(["starter/erp", "starter/eegnet", {"data.events.target.start": 2}])
    assert "time shift" not in config.learners()["eegnet"].in_words({})
