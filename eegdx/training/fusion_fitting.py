"""Everything that a fusion model learns after its encoder, from the training subjects alone."""

import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats
from sklearn.preprocessing import StandardScaler

from eegdx.core.durable import file_digest
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording
from eegdx.data.target import Target
from eegdx.learning.learner import FitContext
from eegdx.training.checkpoints import load_tensors
from eegdx.training.fusion import FusionLearner
from eegdx.training.fusion_encoders import Embedder
from eegdx.training.fusion_model import Fusion, FusionModel, candidate_values


def fit_head(
    learner: FusionLearner, embedder: Embedder, train: Dataset, validation: Dataset, context: FitContext
) -> FusionModel:
    """Each subject's fused rows are laid out as a recording, and so stream, checkpoint and resume as epochs do."""
    medians = _best_biomarkers(learner, train)
    fusion = Fusion(learner, embedder, tuple(medians.index), medians.to_numpy(), np.zeros(0), np.ones(0))
    everyone, scaler = train.joined(validation), StandardScaler()
    with tempfile.TemporaryDirectory() as scratch:
        files = {subject: Path(scratch, f"{number}.npy") for number, subject in enumerate(everyone.subjects)}
        for subject, file in files.items():
            joined = fusion.joined(*fusion.measured(everyone.recordings[subject], train.signal))
            np.save(file, joined)
            if subject in train.labels.index:
                scaler.partial_fit(joined.astype(np.float64))
        fusion = replace(fusion, mean=scaler.mean_, scale=scaler.scale_)
        width = len(fusion.mean)
        fused = replace(
            everyone,
            recordings={subject: (_as_recording(fusion, file),) for subject, file in files.items()},
            signal=replace(
                train.signal, ch_names=tuple(map(str, range(width))), positions=((0.0, 0.0, 0.0),) * width, n_times=1
            ),
        )
        head = learner.head().fit(fused.select(train.subjects), fused.select(validation.subjects), context)
    return FusionModel(fusion, head)


def rank_biomarkers(table: pd.DataFrame, labels: pd.Series, target: Target) -> pd.Series:
    """p-values, smallest first: Mann-Whitney's, or Kruskal-Wallis's for more classes, or Spearman's for a number.

    `table` has a row per subject. A column with fewer than two distinct values is left out.
    """
    table = table.loc[labels.index, table.nunique() > 1]
    values, outcome = table.fillna(table.median()).to_numpy(), labels.to_numpy()
    if target.is_regression:
        p = stats.pearsonr(stats.rankdata(values, axis=0), stats.rankdata(outcome)[:, None], axis=0).pvalue
    else:
        groups = [values[outcome == label] for label in np.unique(outcome)]
        p = (stats.mannwhitneyu(*groups, method="asymptotic") if len(groups) == 2 else stats.kruskal(*groups)).pvalue
    return pd.Series(p, table.columns).sort_values(kind="stable")


def median(values: NDArray[np.floating]) -> NDArray[np.float64]:
    """Of each column, over what is not missing."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice")
        medians: NDArray[np.float64] = np.nanmedian(values.astype(np.float64), axis=0)
    return medians


def is_head_checkpoint(path: Path | None) -> bool:
    """A fold with a trained encoder has two checkpoints. Either may be given as `ckpt_path`."""
    checkpoint = load_tensors(path) if path else None
    return isinstance(checkpoint, dict) and "network.body.fusion.weight" in checkpoint.get("state_dict", ())


def _best_biomarkers(learner: FusionLearner, train: Dataset) -> pd.Series:
    """The median of each, over the subjects' own."""
    if not learner.k:
        return pd.Series(dtype=float)
    rows = [median(candidate_values(learner, train.recordings[subject], train.signal)) for subject in train.subjects]
    table = pd.DataFrame(rows, train.labels.index, learner.candidates.epoch_index(train.signal).name)
    return table[rank_biomarkers(table, train.labels, train.target).index[: learner.k]].median()


def _as_recording(fusion: Fusion, file: Path) -> CleanRecording:
    """Named by its content, as in the cache, so that a checkpoint made from other embeddings is not resumed."""
    inputs = fusion.standardised(np.load(file))
    np.save(file, np.ascontiguousarray(inputs))
    folder = file.parent / file_digest(file)
    folder.mkdir(exist_ok=True)
    file.replace(folder / "epochs.npy")
    return CleanRecording(folder, "", len(inputs))
