"""Importances by channel over a study's folds: what the callbacks saved, and the rest from the stored models."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import StoredFold, TrainedStudy
from eegdx.data.dataset import Dataset
from eegdx.learning import Model
from eegdx.learning.importance import INTEGRATED_GRADIENTS, ChannelRecord, Gradients, channel_record


def explained(model: Model, data: Dataset, settings: Gradients) -> ChannelRecord | None:
    """None for a model that gives no importances by channel, as when tuning chose trees in this fold."""
    found = model.innermost().channel_importance(data, settings)
    return channel_record(found, len(data)) if found else None


def channel_records(study: TrainedStudy, model: str, settings: Gradients) -> list[ChannelRecord | None]:
    """One for each fold."""
    folds = {f"channel gradients {settings.key} {model} {stored.fold.index}": stored for stored in study.stored(model)}
    records = {key: settings.load(stored.folder) for key, stored in folds.items()}
    # A stored failure is checked again, since format 1 also stored those that pass, such as too little memory.
    tasks = {
        key: partial(_explain, stored, study.data.select(stored.fold.test).blinded(), settings)
        for key, stored in folds.items()
        if not (record := records[key]) or record["failure"]
    }
    return list((records | study.compute(tasks, f"Channel importances of {model}", [model])).values())


def mean_importance(records: Sequence[ChannelRecord | None]) -> dict[str, float]:
    """By channel, over the test subjects of the folds that have attributions. Empty if none has."""
    usable = [record for record in records if record and record["importance"]]
    if not usable:
        return {}
    table = pd.DataFrame([record["importance"] for record in usable])
    mean = np.average(table, axis=0, weights=[record["subjects"] for record in usable])
    return dict(zip(table.columns, mean.tolist(), strict=True))


def method_of(records: Sequence[ChannelRecord | None]) -> str:
    return next(record.get("method", INTEGRATED_GRADIENTS) for record in records if record and record["importance"])


def _explain(stored: StoredFold, test: Dataset, settings: Gradients) -> ChannelRecord | None:
    if record := explained(stored.model(), test, settings):
        settings.save(stored.folder, record)
    return record
