"""Whether trees and a network are said to rely on the same channels, on a scalp whose neighbours are correlated."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

from benchmarks.validity.cohorts import XGBOOST, Ridge, RidgeModel, classes
from eegdx.analyses.attribution.trees_and_networks import agreement_with_trees
from eegdx.analyses.concordance import Task, TreeRefits, refitted_maps
from eegdx.evaluation.codes import ALPHA
from eegdx.evaluation.splits import SplitSettings, split_dataset
from eegdx.learning import FitContext
from eegdx.learning.importance import Gradients, Importance
from eegdx.tabular import Boosting
from tests.datasets import NINETEEN, make_signal
from tests.tables import Given, table_dataset

SIGNAL = make_signal(NINETEEN)
CHANNELS = len(NINETEEN)
_CORRELATION = np.exp(-0.5 * (cdist(SIGNAL.positions, SIGNAL.positions) / 0.08) ** 2)
"""It falls with the distance in metres. With each channel's own noise, neighbours correlate at about 0.7."""
_MIXING = np.linalg.cholesky(0.95 * _CORRELATION + 0.05 * np.eye(CHANNELS)).T


@dataclass(frozen=True, kw_only=True)
class _FirstMeasure(Given):
    """A subject has two rows, each with a value for every channel. The trees read the first."""

    def table(self, data):
        return super().table(_row(data, 0))


@dataclass(frozen=True)
class _LinearModel(RidgeModel):
    def channel_importance(self, data, settings):
        """A linear model's Integrated Gradients, which are its slopes times its inputs."""
        inputs = np.array(list(_row(data, 1).recordings.values()))
        sizes = np.abs(inputs * self.slopes[:, 1]).mean(axis=0)
        return Importance(dict(zip(NINETEEN, sizes, strict=True)), "slope times input")


@dataclass(frozen=True)
class _LinearNetwork(Ridge):
    """Stands in for a network, which is too slow to train thousands of times. It reads the second row."""

    def fit(self, train, validation, context):
        return _LinearModel(**vars(super().fit(_row(train, 1), validation, context)))


def _row(data, number):
    return replace(data, recordings={subject: data.recordings[subject][number] for subject in data.subjects})


def trees_and_network(seed, effect=0.0, apart=False, n=60, permutations=19):
    """T: the two models see the same noise, except for 10% of its variance.

    The `effect` is centred on a random channel. With `apart`, each model's measure has a random centre of its own.
    Beside eegdx's test, the findings hold two cheaper ones that it does not offer.
    """
    rng = np.random.default_rng(seed)
    labels, centres = classes(rng, n), rng.integers(CHANNELS, size=2 if apart else 1)
    noise = (0.9**0.5 * rng.normal(size=(n, 1, CHANNELS)) + 0.1**0.5 * rng.normal(size=(n, 2, CHANNELS))) @ _MIXING
    values = noise + effect * (labels[:, None, None] - 0.5) * _CORRELATION[centres]
    data = replace(table_dataset(values, labels), signal=SIGNAL)
    folds = split_dataset(data, SplitSettings(folds=2, validation_fraction=0), seed)
    task = Task(replace(XGBOOST, features=_FirstMeasure(), boosting=Boosting(n_estimators=30)), data, folds)
    trees = TreeRefits(task, task, [f"f{number}" for number in range(CHANNELS)], NINETEEN, FitContext(seed=seed))
    networks = {"network": Task(_LinearNetwork(), data, folds)}
    observed, *permuted = (refitted_maps(trees, networks, Gradients(), k) for k in (None, *range(permutations)))
    both, trees_alone = (
        agreement_with_trees(observed, null).set_index("correlation").loc["spearman"]
        for null in (permuted, [draw | {"networks": observed["networks"]} for draw in permuted])
    )
    maps = ([own[name] for name in NINETEEN] for own in (observed["trees"], observed["networks"]["network"]))
    return {
        "passes": both.p_value <= ALPHA,
        "correlation": both.value,
        "passes if only the trees are refitted": trees_alone.p_value <= ALPHA,
        "passes Spearman's own test": spearmanr(*maps, alternative="greater").pvalue <= ALPHA,
    }
