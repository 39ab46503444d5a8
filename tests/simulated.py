"""XGBoost and EEGNet on small simulated cohorts, whose signals go straight into a cache."""

import numpy as np
import pandas as pd

from eegdx.data.dataset import Dataset
from eegdx.data.simulation import Simulation
from eegdx.data.simulation.people import draw_people
from eegdx.data.simulation.signals import record
from eegdx.features import FeatureSet
from eegdx.tabular import Boosting, TabularLearner
from eegdx.training import NeuralLearner
from tests.confounded import BINARY
from tests.datasets import make_signal, store

SIGNAL = make_signal(("F3", "F4", "O1", "O2"), sfreq=64.0, n_times=128)
XGBOOST = TabularLearner(features=FeatureSet(preset="band_power"), boosting=Boosting(n_estimators=30))
EEGNET = NeuralLearner(learning_rate=0.01, patience=None, trainer={"max_epochs": 10})


def simulated(folder, seed, effect, subjects=120, **confounding):
    """16 s a subject at 64 Hz. A true effect raises theta at F3 and F4."""
    simulation = Simulation(
        subjects=subjects,
        effect=effect,
        effect_channels=("F3", "F4"),
        channels=SIGNAL.ch_names,
        seconds=16,
        sfreq=64,
        blinks=0,
        seed=seed,
        **confounding,
    )
    people = {f"s{person.number:03}": person for person in draw_people(simulation)}
    table = pd.DataFrame([vars(person) for person in people.values()], pd.Index(people, name="subject"))
    epochs = {s: np.array(np.split(record(p, "eyes_closed", simulation), 8, axis=1)) for s, p in people.items()}
    recordings = {subject: (store(folder, own),) for subject, own in epochs.items()}
    return Dataset(table.group, table[["age", "site"]], recordings, BINARY, SIGNAL)
