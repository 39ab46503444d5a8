"""A feature set applied to one study's signal: its columns, and each subject's values."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from threading import Lock

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from eegdx.core.errors import UserError
from eegdx.core.io.files import digest
from eegdx.core.words import first_few
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.features.columns import columns_of
from eegdx.features.epochs import Array, Epochs
from eegdx.features.family import LearnedFamily
from eegdx.features.layout import Layout
from eegdx.features.presets import Recipe

Filter = Mapping[str, Sequence[str]]
Recordings = tuple[CleanRecording, ...]

# Permutation tests ask for the same rows hundreds of times. The 1,024 bytes allow for an entry's key.
_ROWS: LRUCache[object, NDArray[np.float32]] = LRUCache(128 * 2**20, getsizeof=lambda row: row.nbytes + 1024)
_ROWS_LOCK = Lock()
_ASKED_ONCE = np.empty(0, np.float32)


class Learned:
    """What each learned family took from the training subjects, by its place among those families."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        self.arrays = list(arrays)
        self.key = tuple(hashlib.sha256(array.tobytes()).digest() for array in self.arrays)


class Plan:
    """Computes the table of a feature set. The columns of learned families come last."""

    def __init__(self, recipe: Recipe, keep: Filter, drop: Filter, signal: SignalInfo) -> None:
        self.layout = Layout(signal, recipe.bands, recipe.regions, recipe.segment)
        blocks = sorted(
            (columns_of(family, recipe, self.layout) for family in recipe.families), key=lambda b: b.learned
        )
        if not any(block.features for block in blocks):
            raise UserError(f"The families {recipe.families} give no feature on this montage. Change their settings.")
        _check_columns(pd.concat([block.index for block in blocks]), keep, drop)
        for block in blocks:
            block.restrict(_chosen(block.index, keep, drop))
        self._blocks = [block for block in blocks if len(block.index)]
        self._fixed = [block for block in self._blocks if not block.learned]
        self._learned = [block for block in self._blocks if block.learned]
        self._per_epoch = [block for block in self._fixed if block.family.rows() == "epoch"]
        if not self._blocks:
            raise UserError(f"No feature is left by features.keep {dict(keep)} and drop {dict(drop)}. Loosen them.")
        self.index = pd.concat([block.index for block in self._blocks], ignore_index=True)
        if (self.index.absent != "").all():
            raise UserError(
                f"No feature of this set can be measured: {self.index.absent[0]}. "
                "Change features.preset, bands or regions, or the cleaning."
            )
        epoch_indices = [block.epoch_index for block in self._per_epoch] or [self.index[:0]]
        self.epoch_index = pd.concat(epoch_indices, ignore_index=True)
        self.columns = pd.Index(self.index.name.tolist())
        self.columns_key = digest(self.index.name.tolist())
        self._conditions = {condition for block in self._blocks for condition in block.conditions}

    def prepare(self, recording: CleanRecording) -> None:
        epochs = self._epochs(recording)
        for block in self._blocks:
            if recording.condition in block.conditions:
                block.prepare(recording, epochs)

    def epoch_values(self, recording: CleanRecording) -> NDArray[np.float32]:
        epochs = self._epochs(recording)
        parts = [block.rows(recording, epochs)[:, block.epoch_index.index] for block in self._per_epoch]
        return np.hstack([np.empty((recording.n_epochs, 0), np.float32), *parts])

    def learn(self, subjects: Sequence[Recordings], seed: int) -> Learned:
        if not self._learned:
            return Learned([])
        # Cache entries are named by content, so neither the subjects' order nor their ids change the result.
        return self._learn(tuple(sorted(subjects, key=lambda visits: [r.folder.name for r in visits])), seed)

    @cached(LRUCache(256), lock=Lock())
    def _learn(self, subjects: tuple[Recordings, ...], seed: int) -> Learned:
        arrays = []
        for block in self._learned:
            assert isinstance(block.family, LearnedFamily)
            used = [[r for r in recordings if r.condition in block.conditions] for recordings in subjects]
            arrays.append(block.family.fit(used, self.layout, seed) if block.conditions else np.empty(0))
        return Learned(arrays)

    def table(self, subjects: Sequence[Recordings], learned: Learned) -> Array:
        values = np.empty((len(subjects), len(self.columns)))
        n_fixed = sum(len(block.index) for block in self._fixed)
        for row, recordings in zip(values, subjects, strict=True):
            if self._fixed:
                row[:n_fixed] = self._row(recordings, None)
            if self._learned:
                row[n_fixed:] = self._row(recordings, learned)
        return values

    @cached_property
    def located_index(self) -> pd.DataFrame:
        return pd.concat([block.located_index for block in self._blocks], ignore_index=True)

    def locate(self, correlations: Array, spreads: Array, learned: Learned) -> Array:
        arrays = [*(None for _ in self._fixed), *learned.arrays]
        ends = np.cumsum([len(block.index) for block in self._blocks])[:-1]
        parts = zip(self._blocks, np.split(correlations, ends), np.split(spreads, ends), arrays, strict=True)
        return np.hstack([block.locate(own, scale, array) for block, own, scale, array in parts])

    def _row(self, recordings: Recordings, learned: Learned | None) -> NDArray[np.float32]:
        """One subject's learned columns or, with None, all the others.

        A row is kept in memory from its second request on, so a single pass over a cohort keeps nothing.
        """
        key = (self, recordings, learned and learned.key)
        with _ROWS_LOCK:
            kept = _ROWS.get(key)
        if kept is not None and kept is not _ASKED_ONCE:
            return kept
        row = self._computed_row(recordings, learned)
        with _ROWS_LOCK:
            _ROWS[key] = _ASKED_ONCE if kept is None else row
        return row

    def _computed_row(self, recordings: Recordings, learned: Learned | None) -> NDArray[np.float32]:
        if lacking := self._conditions - {recording.condition for recording in recordings}:
            raise UserError(
                f"A subject has no {min(lacking)} recording, which these features need. "
                f"Give every subject the conditions {', '.join(sorted(self._conditions))}."
            )
        epochs = {recording: self._epochs(recording) for recording in recordings}
        if learned is None:
            parts = [block.values(epochs, None) for block in self._fixed]
        else:
            parts = [block.values(epochs, array) for block, array in zip(self._learned, learned.arrays, strict=True)]
        with np.errstate(over="ignore"):
            row = np.concatenate(parts).astype(np.float32)
        row[np.isinf(row)] = np.nan
        return row

    def _epochs(self, recording: CleanRecording) -> Epochs:
        return _EpochsOnDisk(recording, self.layout)


class _EpochsOnDisk(Epochs):
    """Opens the file only if a family asks for the samples, which none does once its values are cached."""

    def __init__(self, recording: CleanRecording, layout: Layout) -> None:
        self._recording = recording
        self.layout = layout

    @cached_property
    def data(self) -> NDArray[np.float32]:  # type: ignore[override]
        return self._recording.epochs()


def _chosen(index: pd.DataFrame, keep: Filter, drop: Filter) -> NDArray[np.bool_]:
    chosen = np.ones(len(index), bool)
    for filters, wanted in ((keep, True), (drop, False)):
        for column, values in filters.items():
            chosen &= index[column].isin(values).to_numpy() == wanted
    return chosen


def _check_columns(index: pd.DataFrame, keep: Filter, drop: Filter) -> None:
    if (repeated := index.name[index.name.duplicated()]).size:
        raise UserError(f"Two features are named {repeated.iloc[0]}. List each family, band and statistic once.")
    for setting, filters in (("keep", keep), ("drop", drop)):
        for column, values in filters.items():
            known = [value for value in index[column].unique() if value]
            if unknown := [value for value in values if value and value not in known]:
                raise UserError(
                    f"features.{setting} names the {column} {unknown[0]!r}, which no feature of this set has. "
                    f"Choose from: {first_few(known, 30)}."
                )
