"""One family's columns of the table: their index, and how a subject's recordings fill them."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.core.config.settings import describe, public_path
from eegdx.core.config.sources import is_plugged_in, source_digest
from eegdx.core.errors import UserError
from eegdx.core.io.files import digest
from eegdx.data.store import CleanRecording
from eegdx.features.epochs import Array, Epochs, finite_mean
from eegdx.features.family import EvokedFamily, Family, Feature, FixedFamily, LearnedFamily, MixingFamily, spoken
from eegdx.features.layout import Layout
from eegdx.features.presets import Recipe
from eegdx.features.summary import summarise
from eegdx.features.waves import run_average, waves_of

INDEX_COLUMNS = (
    *("name", "family", "granularity", "channel", "region", "band", "condition", "statistic"),
    *("view", "label", "unit", "learned", "feature"),
)
_VERSION = 1  # Increase this whenever a built-in family's values change, so that cached ones are not used.


class FamilyColumns:
    """`index` has a row per column, and `epoch_index` per feature; both have the reason for an absence in `absent`."""

    def __init__(self, family: Family, recipe: Recipe, layout: Layout) -> None:
        self.family, self.layout, self.contrast = family, layout, recipe.contrast
        self.learned = isinstance(family, LearnedFamily)
        self.features = family.features(layout)
        self.absent = np.array([bool(feature.absent) for feature in self.features], bool)
        self.statistics: Sequence[str] = ("pooled",) if family.rows() == "recording" else recipe.statistics
        self.epoch_index = self._entries(self.features)
        self.index = self._index(self.features, self.epoch_index)
        self.conditions = set(layout.signal.conditions)
        # The timing of evoked epochs already names their cache entry.
        signal = {key: value for key, value in vars(layout.signal).items() if key not in ("tmin", "baseline")}
        self._cache_key = digest(
            [
                *(_VERSION, describe(family), _source(family), [feature.name for feature in self.features]),
                *(signal | {"conditions": None}, layout.bands, layout.n_per_segment),
                {region: layout.channels(region) for region in layout.regions},
            ]
        )

    def restrict(self, chosen: NDArray[np.bool_]) -> None:
        """Keep only the chosen columns.

        Both indices keep their row labels, which give the positions of the remaining values.
        """
        self.index = self.index[chosen]
        self.epoch_index = self.epoch_index[self.epoch_index.feature.isin(self.index.feature)]
        used = set(self.index.condition[self.index.absent == ""])
        self.conditions = (used & self.conditions) | (set(self.contrast) if used - self.conditions else set())

    def prepare(self, recording: CleanRecording, epochs: Epochs) -> None:
        """Cache what depends on this recording alone."""
        if isinstance(self.family, LearnedFamily):
            self.family.prepare(recording, self.layout)
        else:
            self.rows(recording, epochs)

    def rows(self, recording: CleanRecording, epochs: Epochs, learned: Array | None = None) -> NDArray[np.float32]:
        """(rows, features) of one recording."""
        family = self.family
        if self.absent.all():
            return np.full((recording.n_epochs, len(self.features)), np.nan, np.float32)
        if isinstance(family, FixedFamily):
            return recording.derived(
                "features", self._cache_key, lambda: self._checked(lambda: family.compute(epochs), recording)
            )
        assert isinstance(family, LearnedFamily) and learned is not None
        return self._checked(lambda: family.apply(learned, recording, self.layout), recording)

    def values(self, recordings: Mapping[CleanRecording, Epochs], learned: Array | None) -> Array:
        """One subject's values, in the order of `index`."""
        missing = np.full((len(self.features), len(self.statistics)), np.nan)
        summaries = {
            condition: self._summary({r: e for r, e in recordings.items() if r.condition == condition}, learned)
            for condition in self.conditions
        }
        parts = [summaries.get(condition, missing) for condition in self.layout.signal.conditions]
        if self.contrast:
            first, second = (summaries.get(condition, missing) for condition in self.contrast)
            with np.errstate(all="ignore"):
                parts += [first - second, (first / second)[[feature.positive for feature in self.features]]]
        return np.concatenate(parts).ravel()[self.index.index]

    @cached_property
    def located_index(self) -> pd.DataFrame:
        """`index`, with places on the scalp instead of features that mix the channels."""
        if not isinstance(self.family, MixingFamily):
            return self.index
        located = self.family.located(self.layout)
        index, kind = self._index(located, self._entries(located)), ["condition", "statistic", "band"]
        return index.merge(self.index[kind].drop_duplicates())

    def locate(self, correlations: Array, spreads: Array, learned: Array | None) -> Array:
        """From a pattern in the order of `index` to (sizes, signed sizes) in the order of `located_index`."""
        if not isinstance(self.family, MixingFamily):
            return np.array([np.abs(correlations), correlations])
        assert learned is not None
        index = self.index.assign(pattern=correlations * spreads)
        found: dict[str, Array] = {}
        names, places = ([f.name for f in each] for each in (self.features, self.family.located(self.layout)))
        for (condition, statistic), rows in index.groupby(["condition", "statistic"]):
            pattern = rows.set_index("feature").pattern.reindex(names, fill_value=0.0).to_numpy()
            located = np.transpose(self.family.locate(learned, pattern, self.layout))
            found |= {f"{name}.{condition}.{statistic}": each for name, each in zip(places, located, strict=True)}
        return np.transpose([found[name] for name in self.located_index.name])

    def _summary(self, visits: Mapping[CleanRecording, Epochs], learned: Array | None) -> Array:
        rows = np.concatenate([self.rows(*visit, learned) for visit in visits.items()], dtype=float)
        if self.family.rows() != "recording":
            return summarise(rows, self.statistics)
        if len(rows) == 1:
            return rows.T
        return finite_mean(np.repeat(rows, [visit.n_epochs for visit in visits], axis=0), axis=0)[:, None]

    def _checked(self, compute: Callable[[], Array], recording: CleanRecording) -> NDArray[np.float32]:
        with np.errstate(all="ignore"):
            values = np.array(compute(), np.float32)
        n_rows = {"epoch": recording.n_epochs, "recording": 1}.get(self.family.rows(), len(np.atleast_1d(values)))
        if values.shape != (n_rows, len(self.features)):
            raise UserError(
                f"{public_path(type(self.family))} returned values of shape {values.shape}. They must have a row per "
                f"{self.family.rows()} and a column per feature: {(n_rows, len(self.features))}."
            )
        values[~np.isfinite(values) | self.absent] = np.nan
        return values

    def _entries(self, features: Sequence[Feature]) -> pd.DataFrame:
        shared = {"family": self.family.name, "view": self.family.view, "learned": self.learned}
        entries = [vars(f) | shared | {"feature": f.name, "condition": "", "statistic": ""} for f in features]
        return pd.DataFrame(entries, columns=[*INDEX_COLUMNS, "absent"])

    def _index(self, features: Sequence[Feature], base: pd.DataFrame) -> pd.DataFrame:
        conditions = self.layout.signal.conditions
        parts = [self._columns(base, c, spoken(c) if len(conditions) > 1 else "") for c in conditions]
        if self.contrast:
            first, second = self.contrast
            lacking = [condition for condition in self.contrast if condition not in conditions]
            base = base.assign(view="reactivity")
            if lacking:
                base = base.assign(absent=f"the study has no {lacking[0]} condition")
            positive = base.loc[[feature.positive for feature in features]].assign(unit="ratio")
            parts.append(self._columns(base, f"{first}-{second}", spoken(f"{first} minus {second}")))
            parts.append(self._columns(positive, f"{first}/{second}", spoken(f"{first} over {second}")))
        return pd.concat(parts, ignore_index=True)

    def _columns(self, features: pd.DataFrame, condition: str, words: str) -> pd.DataFrame:
        columns = features.loc[features.index.repeat(len(self.statistics))]
        statistics = list(self.statistics) * len(features)
        told = {"mean": "", "median": "", "pooled": ""} if len(self.statistics) == 1 else {}
        told |= {"sd": "SD over time", "iqr": "IQR over time"}
        notes = [", ".join(filter(None, (words, told.get(statistic, statistic)))) for statistic in statistics]
        return columns.assign(
            name=[f"{name}.{condition}.{s}" for name, s in zip(columns.feature, statistics, strict=True)],
            label=[f"{label} ({note})" if note else label for label, note in zip(columns.label, notes, strict=True)],
            condition=condition,
            statistic=statistics,
        )


class WaveColumns(FamilyColumns):
    """The columns of an evoked family. Runs are pooled, and events subtracted, before anything is measured."""

    family: EvokedFamily

    def __init__(self, family: EvokedFamily, recipe: Recipe, layout: Layout) -> None:
        if not layout.signal.is_evoked:
            raise UserError(
                "The features of evoked responses need epochs that are locked to events. "
                "Name the events in data.events and give them a window, or choose other features."
            )
        self._waves = waves_of(layout.signal, recipe.contrast)
        super().__init__(family, recipe, layout)

    def restrict(self, chosen: NDArray[np.bool_]) -> None:
        self.index = self.index[chosen]

    def prepare(self, recording: CleanRecording, epochs: Epochs) -> None:
        run_average(recording)

    def values(self, recordings: Mapping[CleanRecording, Epochs], learned: Array | None) -> Array:
        values = np.array([self.family.compute(wave.of(recordings), self.layout) for wave in self._waves], float)
        values[:, self.absent] = np.nan
        return values.ravel()[self.index.index]

    def _index(self, features: Sequence[Feature], base: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([self._columns(base, wave.name, wave.spoken) for wave in self._waves], ignore_index=True)


def columns_of(family: Family, recipe: Recipe, layout: Layout) -> FamilyColumns:
    if isinstance(family, EvokedFamily):
        return WaveColumns(family, recipe, layout)
    return FamilyColumns(family, recipe, layout)


def _source(family: Family) -> str:
    """A digest of the code of a user's family, so that its cached values are not used after an edit."""
    cls = type(family)
    if not is_plugged_in(path := f"{cls.__module__}.{cls.__qualname__.partition('.')[0]}"):
        return ""
    # A class that was defined in a notebook has no source file, so its values are never reused.
    return source_digest(path, whole_modules=True) or str(uuid.uuid4())
