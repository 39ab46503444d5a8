"""The evidence of one stored fold: for its test subjects, and later for new ones."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from eegdx.analyses.analysis import StoredFold
from eegdx.analyses.evidence.basis import Basis, freeze
from eegdx.analyses.evidence.settings import EvidenceSettings
from eegdx.analyses.evidence.subject import Observed, evidence
from eegdx.analyses.narration.record import Evidence
from eegdx.data.dataset import Dataset
from eegdx.training.fusion import FusionModule
from eegdx.training.trained import FusionModel


def study_fold(stored: StoredFold, data: Dataset, settings: EvidenceSettings, path: Path) -> dict[str, Any]:
    """Freeze the basis at `path`. Returns its tables, and each test subject's record with the two ablated ones."""
    module, fold = _module(stored, data), stored.fold
    basis, tables = freeze(module, data.select([*fold.train, *fold.validation]), settings, stored.context.seed)
    basis.save(path)
    records = {}
    for subject in fold.test if fold.repeat == 0 else ():
        seen = Observed.of(module, basis, data.recordings[subject], data.signal)
        records[subject] = {
            "complete": asdict(evidence(seen, basis, settings.risk_thresholds)),
            "no_alignment": asdict(evidence(seen, basis, settings.risk_thresholds, aligned=False)),
            "no_quality_control": asdict(evidence(seen, basis, settings.risk_thresholds, controlled=False)),
        }
    return {"tables": tables, "records": records}


def new_subjects(stored: StoredFold, data: Dataset, settings: EvidenceSettings, path: Path) -> dict[str, Evidence]:
    module, basis = _module(stored, data), Basis.load(path)
    return {
        subject: evidence(
            Observed.of(module, basis, data.recordings[subject], data.signal), basis, settings.risk_thresholds
        )
        for subject in data.subjects
    }


def _module(stored: StoredFold, data: Dataset) -> FusionModule:
    model = cast(FusionModel, stored.model())
    model.ready(data)
    return model.module
