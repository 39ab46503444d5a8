"""The evidence records of a stored fold's test subjects, and later of new ones."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from eegdx.analyses.analysis import StoredFold
from eegdx.analyses.evidence import quality
from eegdx.analyses.evidence.alignment import Array
from eegdx.analyses.evidence.attribution import deep_shap, rank_agreement
from eegdx.analyses.evidence.basis import Basis, freeze, quality_measures
from eegdx.analyses.evidence.biomarkers import Citable
from eegdx.analyses.evidence.settings import EvidenceSettings
from eegdx.analyses.narration.record import Alignment, Band, Direction, Evidence, Item, Strength, risk_band
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.features.summary import median
from eegdx.training.encoders import RANDOM_CONTROL
from eegdx.training.fusion import FusionModule
from eegdx.training.trained import FusionModel

MAX_ITEMS = 3


@dataclass(frozen=True, eq=False)
class Observed:
    """What a model sees in one subject. Arrays have a row per epoch.

    `biomarkers` are the citable ones. `attributions` end with those of the first `k`, which the model reads.
    """

    probability: float
    biomarkers: NDArray[np.float32]
    attributions: Array
    passed: NDArray[np.bool_]
    names: Sequence[str]
    units: Sequence[str]
    random_encoder: bool
    k: int

    @classmethod
    def of(
        cls,
        module: FusionModule,
        basis: Basis,
        recordings: Sequence[CleanRecording],
        signal: SignalInfo,
        linked: Sequence[str] = (),
    ) -> Self:
        latent, biomarkers = module.measured(recordings)
        citable, inputs = Citable.of(module, linked), module.learned.inputs(latent, biomarkers)
        return cls(
            probability=float(module.network(torch.from_numpy(inputs)).detach().double().softmax(1)[:, 1].mean()),
            biomarkers=citable.values(module, recordings),
            attributions=deep_shap(module.network, inputs, basis.background),
            passed=quality.passes(quality_measures(module, recordings, signal), biomarkers, basis.usual_ranges),
            names=citable.index.label.tolist(),
            units=citable.index.unit.tolist(),
            random_encoder=RANDOM_CONTROL in (module.pretrained.caveats() if module.pretrained else ()),
            k=biomarkers.shape[1],
        )


def evidence(
    seen: Observed, basis: Basis, thresholds: tuple[float, float], aligned: bool = True, controlled: bool = True
) -> Evidence:
    """The probability is the model's own, from all epochs. The items come from the epochs that passed."""
    used = seen.passed if controlled else np.ones_like(seen.passed)
    links = basis.links if aligned else basis.links[:0]
    items, opposing = _items(seen, used, basis, links) if used.any() else ([], 0)
    band = risk_band(seen.probability, thresholds)
    alignment: Alignment = "linked" if len(links) else "none_survived" if aligned else "off"
    return Evidence(
        probability=seen.probability,
        band=band,
        thresholds=thresholds,
        items=tuple(items),
        opposing=opposing,
        strength=_strength(len(items), float(used.mean()), band, opposing / seen.k),
        epochs=len(used),
        passed=int(used.sum()) if controlled else None,
        alignment=alignment,
        random_encoder=seen.random_encoder,
    )


def _items(seen: Observed, used: NDArray[np.bool_], basis: Basis, links: NDArray[np.int64]) -> tuple[list[Item], int]:
    """The biomarkers that support the prediction, and the number that oppose it.

    Those that are linked to a latent dimension come first, by priority. The others follow by their own attribution.
    """
    side = 1 if seen.probability > 0.5 else -1
    values, attributions = median(seen.biomarkers[used]), seen.attributions[used].mean(axis=0)
    direct = attributions[-seen.k :]
    lower, centre, upper = basis.controls
    towards_cases = np.sign(basis.cases - centre)
    nearer_cases = np.sign(values - (centre + basis.cases) / 2) * towards_cases
    unlike_controls = np.where(towards_cases > 0, values > upper, values < lower)
    # Its value, its stated direction and its use by the model must all agree with the prediction.
    supports = (nearer_cases == side) & (unlike_controls == (side > 0))
    # One that the model does not read has no attribution of its own, and is cited only with a linked dimension.
    supports[: seen.k] &= direct * side > 0

    candidates: list[tuple[int, int | None]] = [(b, d) for d, b in links.tolist() if attributions[d] * side > 0]
    candidates += [(b, None) for b in np.argsort(-np.abs(direct), kind="stable").tolist()]
    items: dict[int, Item] = {}
    for b, dimension in candidates:
        repeated = b in items or (dimension is not None and dimension in [item.dimension for item in items.values()])
        if supports[b] and not repeated and len(items) < MAX_ITEMS:
            direction: Direction = "above" if values[b] > upper[b] else "below" if values[b] < lower[b] else "within"
            items[b] = Item(
                biomarker=seen.names[b],
                value=float(values[b]),
                unit=seen.units[b],
                direction=direction,
                control_range=(float(lower[b]), float(upper[b])),
                dimension=dimension,
                attribution=float(direct[b] if dimension is None else attributions[dimension]),
            )
    return list(items.values()), int((direct * side < 0).sum())


def _strength(n_items: int, passed_share: float, band: Band, opposing_share: float) -> Strength:
    if not n_items:
        return "insufficient"
    if n_items < 2 or passed_share < 0.5 or band == "intermediate":
        return "weak"
    return "strong" if n_items == MAX_ITEMS and passed_share >= 0.8 and opposing_share < 0.5 else "moderate"


def study_fold(stored: StoredFold, data: Dataset, settings: EvidenceSettings, path: Path) -> dict[str, Any]:
    """Freeze the basis at `path`. Returns its tables, and each test subject's record with the two ablated ones."""
    module, fold = _module(stored, data), stored.fold
    basis, tables = freeze(module, data.select([*fold.train, *fold.validation]), settings, stored.context.seed)
    basis.save(path)
    records, importances = {}, []
    for subject in fold.test if fold.repeat == 0 else ():
        seen = Observed.of(module, basis, data.recordings[subject], data.signal, settings.linked_biomarkers)
        if seen.passed.any():
            importances.append(np.abs(seen.attributions[seen.passed]).mean(axis=0))
        records[subject] = {
            "complete": asdict(evidence(seen, basis, settings.risk_thresholds)),
            "no_alignment": asdict(evidence(seen, basis, settings.risk_thresholds, aligned=False)),
            "no_quality_control": asdict(evidence(seen, basis, settings.risk_thresholds, controlled=False)),
        }
    return {"tables": tables | _on_test_subjects(tables["dimensions"], importances), "records": records}


def _on_test_subjects(ranked: list[dict[str, Any]], importances: Sequence[Array]) -> dict[str, Any]:
    """The frozen ranking beside that of the test subjects, who count equally. Nothing is chosen by the second."""
    if not importances:
        return {"dimension_stability": []}
    table = pd.DataFrame(ranked)
    tested = np.mean(importances, axis=0)[table.dimension]
    table = table.assign(test_importance=tested, test_rank=pd.Series(tested).rank(ascending=False, method="first"))
    stability = {"test_subjects": len(importances)} | rank_agreement(table.importance.to_numpy(), tested)
    return {"dimensions": table.astype({"test_rank": int}).to_dict("records"), "dimension_stability": [stability]}


def new_subjects(stored: StoredFold, data: Dataset, settings: EvidenceSettings, path: Path) -> dict[str, Evidence]:
    module, basis = _module(stored, data), Basis.load(path)
    records = {}
    for subject in data.subjects:
        seen = Observed.of(module, basis, data.recordings[subject], data.signal, settings.linked_biomarkers)
        records[subject] = evidence(seen, basis, settings.risk_thresholds)
    return records


def _module(stored: StoredFold, data: Dataset) -> FusionModule:
    model = cast(FusionModel, stored.model())
    model.ready(data)
    return model.module
