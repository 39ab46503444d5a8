"""A stored study's clean epochs, for the user's own code. Nothing in the study is written."""

from dataclasses import replace

import mne
import numpy as np
from mne.io.constants import FIFF

from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset
from eegdx.data.ingest import ingest
from eegdx.data.layouts import read_cohort
from eegdx.data.montages import mne_info
from eegdx.data.store import SignalInfo
from eegdx.study.store.changes import subject_records
from eegdx.study.store.folder import StudyFolder
from eegdx.study.store.migrations.recordings import as_stored
from eegdx.study.stored import renamed_cohorts, stored_config


def stored_dataset(folder: StudyFolder) -> Dataset:
    """The study's dataset, from the cache. If that was deleted, the recordings are cleaned again."""
    manifest = folder.manifest()
    unneeded = {"models": dict.fromkeys(manifest.models), "analyses": dict.fromkeys(manifest.analyses)}
    config = stored_config(folder, (), [unneeded])
    cohort = read_cohort(
        as_stored(config.data, folder), config.cache_path, renamed=renamed_cohorts(config.data, folder)
    )
    ingested = ingest(cohort, config.data, config.cleaning, config.cache_path)
    found = subject_records(ingested)
    if other := [s for s, record in manifest.subjects.items() if found.get(s, {}).get("signal") != record["signal"]]:
        raise UserError(
            f"The recordings of {other[0]} are no longer those that the study {folder.path} was made from. "
            "Restore them, or run `audit` with another --out."
        )
    data = replace(ingested.data, grouping=manifest.grouping)
    return data.relabelled(manifest.labels.rename_axis(data.labels.index.name), manifest.target)


def mne_epochs(data: Dataset, subject: str) -> mne.BaseEpochs:
    if subject not in data.recordings:
        raise UserError(
            f"The study has no subject {subject!r}. Its ids look like {data.subjects[0]!r}, and recordings.csv says "
            "who was excluded."
        )
    signal, recordings = data.signal, data.recordings[subject]
    codes = {name or "all": code for code, name in enumerate(signal.conditions, 1)}
    kinds = np.concatenate([np.full(each.n_epochs, codes[each.condition or "all"]) for each in recordings])
    # The cache keeps no onsets. Numbering the epochs is what MNE does where their times are not known.
    events = np.c_[np.arange(len(kinds)), np.zeros_like(kinds), kinds]
    volts = np.concatenate([each.epochs() for each in recordings], dtype=float) * 1e-6
    info, tmin = _cleaned_info(signal), signal.tmin or 0.0
    return mne.EpochsArray(volts, info, events, tmin, codes, baseline=signal.baseline, verbose="error")


def _cleaned_info(signal: SignalInfo) -> mne.Info:
    info = mne_info(signal, signal.sfreq)
    info["description"] = "Cleaned by eegdx. The events number the epochs in order, and are not times in the recording."
    with info._unlock():  # MNE sets these only when it filters or references the signal itself.
        info["highpass"], info["lowpass"] = signal.band
        if signal.reference != "native":
            info["custom_ref_applied"] = FIFF.FIFFV_MNE_CUSTOM_REF_ON
    if signal.is_bipolar:
        for channel in info["chs"]:
            channel["coil_type"] = FIFF.FIFFV_COIL_EEG_BIPOLAR
    return info
