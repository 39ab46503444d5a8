"""The `features` section of a config."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from threading import Lock

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from eegdx.core.errors import UserError, require
from eegdx.core.io.files import replacing
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.features.columns import INDEX_COLUMNS
from eegdx.features.epochs import Array
from eegdx.features.family import Family
from eegdx.features.layout import BROADBAND
from eegdx.features.plan import Learned, Plan
from eegdx.features.presets import PRESETS, Preset, Recipe
from eegdx.features.regions import REGIONS
from eegdx.features.summary import Statistic

_FILE = "features.npz"


@dataclass(frozen=True, kw_only=True)
class FeatureSet:
    """A preset of features, with any changes to it. A setting that is null keeps the preset's value.

    - `general`: log and relative power by channel and region. By region, also log ratios, asymmetry, mean alpha
      frequency, the 1/f line, spectral entropy, and Hjorth mobility and complexity; and dwPLI between regions. Medians;
      360 columns on 19 channels, and 1,460 on 129.
    - `band_power`: log power by channel. Medians; 5 columns a channel.
    - `spectrum`: the log spectrum by channel, in steps of 1 Hz from 1 to 45 Hz. Medians; 44 columns a channel.
    - `shape`: the log spectrum by lobe, in steps of 2 Hz from 1 to 31 Hz, less its overall mean, so that an amplifier's
      gain does not change it. Medians; 75 columns.
    - `tangent`: the covariances between channels in six bands, in their tangent space. 1,026 columns on 19 channels,
      and 3,168 on 33 or more.
    - `confound`: CONFOUND's five views, as means; 2,718 columns on 26 channels with both conditions. They are
      `spectral_power` (absolute and relative power, 744), `spectral_shape` (alpha peak, aperiodic exponent and offset,
      theta/beta and alpha asymmetry, 268), `connectivity` (dwPLI between and within five regions, 180), `nonlinear`
      (sample entropy, Lempel-Ziv, Higuchi and DFA, 248) and `reactivity` (eyes open less, and over, eyes closed,
      1,278).
    - `marker`: by channel, absolute and relative power, four ratios and fuzzy entropy; for the whole signal and each
      band, permutation, differential and spectral entropy, and Hjorth mobility and complexity. Also Fp2-Fp1 and F8-F7
      asymmetry, and the mean and SD of fronto-posterior coherence. Mean, median, SD and IQR; 1,490 columns on 8
      channels.
    - `marker_regions`: `marker`, with each measure of single channels also averaged over the frontal and over the
      posterior channels. 1,850 columns on 8 channels.
    - `marker3`: the SD over pairs of fronto-posterior beta and gamma coherence, and the IQR of F8-F7 beta asymmetry. 3
      columns.
    - `gsts`: microstates; by region, power, asymmetry, coherence, PLV and dynamics; by channel, power, differential
      entropy, log ratios, the 1/f line, Hjorth and spectral entropy. Mean, SD and median; 10,572 columns on 129
      channels.
    - `emdd`: absolute and relative power over the scalp, five lobes and both hemispheres; four ratios, eight
      asymmetries, Hjorth and spectral entropy. Means; 96 columns.
    - `erp`: for evoked responses, the mean amplitude and the 50% area latency of the N100, the mismatch negativity and
      the P300, over the frontal, central and parietal regions. 18 columns for each wave.
    - `erp_waveform`: for evoked responses, the mean amplitude in steps of 50 ms, over five regions.
    """

    preset: Preset = "general"
    """The set of features to start from."""
    families: tuple[Family, ...] | None = None
    """Feature families, each by `class_path`, in place of the preset's."""
    extra_families: tuple[Family, ...] = ()
    """Families to add to the preset's."""
    bands: dict[str, tuple[float, float]] | None = None
    """Each band's name, with its edges in Hz. A band holds its lower edge and not its upper one."""
    regions: dict[str, tuple[str, ...]] | None = None
    """Each region's name, with its electrodes.

    A standard region with an empty list is found from the electrodes' positions.
    """
    statistics: tuple[Statistic, ...] | None = None
    """How a subject's epochs, or windows, are summarised. Each statistic gives a column."""
    segment: float | None = None
    """Seconds in a segment of Welch's spectrum; at most an epoch is used."""
    contrast: tuple[str, ...] | None = None
    """Two conditions whose differences and ratios are added, or an empty list.

    For evoked responses they give the difference wave, which by default is each event less the standard.
    """
    keep: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Keeps only the features that have these values in the feature index, as in `{granularity: [region, channel]}`.

    A family with no column left is not computed.
    """
    drop: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Removes the features that have any of these values in the feature index."""

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise UserError(f"features.preset {self.preset!r} is unknown. Choose from: {', '.join(PRESETS)}.")
        recipe = self._recipe
        for name in ("families", "bands", "statistics"):
            if not getattr(recipe, name):
                raise UserError(f"features.{name} is empty. List at least one, or leave the setting out.")
        for name, (low, high) in recipe.bands.items():
            if not 0 <= low < high:
                raise UserError(f"features.bands gives {name} as {low:g} to {high:g} Hz. Set 0 <= low < high.")
            if name == BROADBAND:
                raise UserError(f"features.bands cannot hold {name}, which means the whole signal. Rename it.")
        if unknown := [name for name, listed in recipe.regions.items() if not listed and name not in REGIONS]:
            raise UserError(
                f"features.regions lists no electrode for {unknown[0]!r}. List some, or use: {', '.join(REGIONS)}."
            )
        require("features.segment", recipe.segment, recipe.segment > 0, "a positive number of seconds")
        if recipe.contrast and not len(recipe.contrast) == len(set(recipe.contrast)) == 2:
            raise UserError(f"features.contrast is {list(recipe.contrast)}. Name two conditions, or none.")
        columns = [column for column in INDEX_COLUMNS if column != "learned"]
        if unknown := [column for column in (*self.keep, *self.drop) if column not in columns]:
            raise UserError(f"features.keep and drop cannot use {unknown[0]!r}. Choose from: {', '.join(columns)}.")

    def check(self, signal: SignalInfo) -> None:
        """Refuse settings that cannot work on this signal."""
        self._plan(signal)

    def index(self, signal: SignalInfo) -> pd.DataFrame:
        """A row for each column of the table. A cell that does not apply is empty text."""
        return self._plan(signal).index[list(INDEX_COLUMNS)].copy()

    def located_index(self, signal: SignalInfo) -> pd.DataFrame:
        """What can be measured of `index`, with channels in place of features that mix them."""
        index = self._plan(signal).located_index
        return index.loc[index.absent == "", list(INDEX_COLUMNS)]

    def absences(self, signal: SignalInfo) -> pd.DataFrame:
        """The `name` of each column that is NaN for everyone, and the `reason`."""
        index = self._plan(signal).index
        absent = index.loc[index.absent != "", ["name", "absent"]]
        return absent.rename(columns={"absent": "reason"}).reset_index(drop=True)

    def prepare(self, recording: CleanRecording, signal: SignalInfo) -> None:
        """Compute and cache everything that depends on this recording alone."""
        self._plan(signal).prepare(recording)

    def fit(self, data: Dataset, seed: int) -> "FittedFeatures":
        """Learn from these subjects' signals, never their labels. Most sets have nothing to learn."""
        plan = self._plan(data.signal)
        subjects = [tuple(data.recordings[subject]) for subject in data.subjects]
        return FittedFeatures(self, plan.learn(subjects, seed), plan.columns_key)

    def load(self, folder: Path) -> "FittedFeatures":
        with np.load(folder / _FILE) as stored:
            arrays = [stored[f"arr_{number}"] for number in range(len(stored) - 1)]
            return FittedFeatures(self, Learned(arrays), str(stored["columns_key"]))

    def epoch_index(self, signal: SignalInfo) -> pd.DataFrame:
        """Like `index`, for the features of a single epoch.

        Learned features, and those that need many epochs, are left out.
        """
        return self._plan(signal).epoch_index[list(INDEX_COLUMNS)].copy()

    def epoch_values(self, recording: CleanRecording, signal: SignalInfo) -> NDArray[np.float32]:
        """(epochs, features) in the order of `epoch_index`, with NaN for what is missing."""
        return self._plan(signal).epoch_values(recording)

    @cached_property
    def _recipe(self) -> Recipe:
        given = {f.name: value for f in fields(Recipe) if (value := getattr(self, f.name)) is not None}
        recipe = replace(PRESETS[self.preset], **given)
        return replace(recipe, families=(*recipe.families, *self.extra_families))

    def _key(self, signal: SignalInfo) -> object:
        # A class that is defined again, as in a notebook, keeps its name and must not keep its plan.
        return repr(self), tuple(map(type, self._recipe.families)), signal

    @cached(LRUCache(32), key=_key, lock=Lock())
    def _plan(self, signal: SignalInfo) -> Plan:
        plan = Plan(self._recipe, self.keep, self.drop, signal)
        for region, electrodes in (self.regions or {}).items():
            if reason := plan.layout.electrode_absence(*electrodes):
                raise UserError(f"features.regions.{region}: {reason}. Choose from: {', '.join(signal.ch_names)}.")
        return plan


@dataclass(frozen=True, eq=False)
class FittedFeatures:
    features: FeatureSet
    learned: Learned
    columns_key: str

    def table(self, data: Dataset) -> pd.DataFrame:
        """A row per subject and a column per row of the index. What is missing is NaN; nothing is infinite."""
        plan = self.features._plan(data.signal)
        if plan.columns_key != self.columns_key:
            raise UserError(
                "These features were fitted with other channels, conditions or settings, so their columns differ. "
                "Use those of the fitted study, or fit again."
            )
        values = plan.table([tuple(data.recordings[subject]) for subject in data.subjects], self.learned)
        return pd.DataFrame(values, index=data.labels.index.rename("subject"), columns=plan.columns, copy=False)

    def locate(self, correlations: Array, spreads: Array, signal: SignalInfo) -> pd.DataFrame:
        """A pattern's `size` and `signed` size for each row of `located_index`.

        The pattern is given as each column's correlation with a model's output, and each column's standard deviation.
        """
        plan = self.features._plan(signal)
        found = pd.DataFrame(plan.locate(correlations, spreads, self.learned).T, columns=["size", "signed"])
        return found.set_axis(plan.located_index.name)[plan.located_index.absent.to_numpy() == ""]

    def save(self, folder: Path) -> None:
        with replacing(folder / _FILE) as partial:
            np.savez(partial, *self.learned.arrays, columns_key=self.columns_key)
