"""What a fold's evidence is measured against. It comes from the training subjects, and holds none of their ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.analyses.evidence import quality
from eegdx.analyses.evidence.alignment import Array, associations, balanced_pool
from eegdx.analyses.evidence.attribution import agreement, deep_shap, other_methods, ranked_dimensions
from eegdx.analyses.evidence.biomarkers import Citable
from eegdx.analyses.evidence.settings import EvidenceSettings
from eegdx.core.errors import UserError
from eegdx.core.io.files import replacing
from eegdx.core.io.ledger import reading
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.features.summary import median
from eegdx.training.fusion import FusionModule

MAX_BACKGROUND = 256


@dataclass(frozen=True, eq=False)
class Basis:
    background: NDArray[np.float32]
    usual_ranges: Array
    controls: Array
    """The three quartiles of each biomarker among the controls."""
    cases: Array
    """The median of each biomarker among the cases."""
    links: NDArray[np.int64]
    """Rows of (dimension, biomarker), by falling priority."""

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            np.savez(partial, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        with reading(path), np.load(path) as stored:
            return cls(**stored)


def quality_measures(module: FusionModule, recordings: Sequence[CleanRecording], signal: SignalInfo) -> Array:
    chosen = module.chosen
    return np.concatenate([quality.measures(r.epochs()[chosen(r)], signal.sfreq) for r in recordings])


def freeze(module: FusionModule, data: Dataset, settings: EvidenceSettings, seed: int) -> tuple[Basis, dict[str, Any]]:
    """Compute the basis from a fold's training subjects. Also returns the report's tables, as plain data."""
    rng = np.random.default_rng(seed)
    measures = {s: quality_measures(module, data.recordings[s], data.signal) for s in data.subjects}
    by_class = [np.concatenate([measures[s] for s in own.index]) for _, own in data.labels.groupby(data.labels)]
    ranges = quality.usual_ranges(by_class, settings.quality_z)
    each = max(1, min(settings.background_epochs, MAX_BACKGROUND // len(data)))
    citable = Citable.of(module, settings.linked_biomarkers)
    rows = []
    for subject, label in data.labels.items():
        latent, biomarkers = module.measured(data.recordings[subject])
        passed = np.flatnonzero(quality.passes(measures[subject], biomarkers, ranges))
        if len(passed):
            drawn = rng.choice(passed, each, replace=len(passed) < each)
            inputs = module.learned.inputs(latent[drawn], biomarkers[drawn])
            typical = median(citable.values(module, data.recordings[subject])[passed])
            rows.append((label, latent[passed].mean(0, dtype=float), typical, inputs))
    if len({label for label, *_ in rows}) < 2:
        raise UserError(
            "In one class, no training epoch passes quality control with all of the model's biomarkers. "
            "Raise evidence.quality_z, or drop the features that those recordings lack."
        )
    labels, latent, biomarkers, draws = (np.array(column) for column in zip(*rows, strict=True))
    in_background = rng.permutation(len(draws))[: MAX_BACKGROUND // each]
    background = np.concatenate(draws[in_background])

    head, width = module.network, latent.shape[1]
    methods = {"DeepSHAP": deep_shap(head, background, background)} | other_methods(head, background, background)
    importance = {method: np.abs(values).mean(axis=0)[:width] for method, values in methods.items()}
    measured = citable.linkable[np.isfinite(biomarkers[:, citable.linkable]).all(axis=0)]
    if not len(measured):
        raise UserError("None of evidence.linked_biomarkers can be measured in this cohort. Name others, or set [].")
    pairs = associations(latent.astype(float), biomarkers[:, measured].astype(float), labels)
    pairs["biomarker"] = measured[pairs.biomarker]
    significant = pairs[pairs.q < settings.q]
    pool = balanced_pool(significant, importance["DeepSHAP"], settings.priority_weights, settings.pool_size)

    basis = Basis(
        background=background,
        usual_ranges=ranges,
        controls=np.quantile(biomarkers[labels == 0], [0.25, 0.5, 0.75], axis=0).astype(float),
        cases=np.median(biomarkers[labels == 1], axis=0).astype(float),
        links=pool[["dimension", "biomarker"]].to_numpy(dtype=np.int64),
    )
    names, k = citable.index.label.to_numpy(), len(module.learned.names)
    counts = {
        "subjects": len(labels),
        "tests": len(pairs),
        "significant": len(significant),
        "significant_by_papers_pearson": int((pairs.paper_pearson_q < settings.q).sum()),
    }
    tables = {
        "alignment": pd.DataFrame([counts]),
        "pool": pool.assign(biomarker=names[pool.biomarker]),
        "dimensions": ranked_dimensions(
            background[:, :width, 0].astype(float), methods["DeepSHAP"][:, :width], labels[in_background].repeat(each)
        ),
        "agreement": agreement(importance),
        "biomarkers": pd.DataFrame(
            {
                "biomarker": names[:k],
                "control_median": basis.controls[1, :k],
                "case_median": basis.cases[:k],
                "importance": np.abs(methods["DeepSHAP"]).mean(axis=0)[width:],
            }
        ),
    }
    return basis, {name: table.to_dict("records") for name, table in tables.items()}
