"""The config's `cleaning` section."""

from dataclasses import dataclass
from typing import Literal

from eegdx.core.errors import UserError, require
from eegdx.data.store import SignalInfo

MAINS = (50, 60)
MAX_SFREQ = 10_000
MAX_OVERLAPPING = 200
FEWEST_TO_AVERAGE = 5
Artefact = Literal["muscle", "eye", "heart", "line_noise", "channel_noise"]


def _check_positive(settings: object, section: str, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        require(f"{section}.{name}", value, value is None or 0 < value < float("inf"), "a number above 0")


def _check_fraction(settings: object, section: str, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        require(f"{section}.{name}", value, value is None or 0 <= value < 1, "a share from 0 to below 1")


@dataclass(frozen=True, kw_only=True)
class BadChannels:
    """Which channels are interpolated, besides the missing, flat, clipped and marked ones. `null` turns a test off.

    Args:
        variance_z: The limit on a channel's robust z-score of log variance among the channels. A channel that
            is like no other is bad sooner: by default, at 9.5 times the median channel's variance.
        kurtosis_z: The limit on its z-score of kurtosis.
        min_correlation: The lowest allowed correlation with the most similar channel.
        max_fraction: A recording with a greater share of missing and bad channels is excluded.
    """

    variance_z: float | None = 5.0
    kurtosis_z: float | None = None
    min_correlation: float | None = None
    max_fraction: float = 0.25

    def __post_init__(self) -> None:
        _check_positive(self, "cleaning.bad_channels", "variance_z", "kurtosis_z")
        _check_fraction(self, "cleaning.bad_channels", "min_correlation", "max_fraction")

    def most_interpolated(self, signal: SignalInfo) -> int:
        """How many channels of one recording may be missing or bad. A bipolar pair cannot be interpolated."""
        return 0 if signal.is_bipolar else int(self.max_fraction * signal.n_chans)


@dataclass(frozen=True, kw_only=True)
class Ica:
    """Removal of the independent components that ICLabel takes for artefacts.

    Args:
        n_components: The number of components, which is lowered to the signal's rank if need be.
        method: Both fit the extended Infomax model; Picard converges faster.
        remove: ICLabel's classes that count as artefacts.
        threshold: A component is removed if one of those classes has a higher probability than this.
    """

    n_components: int = 20
    method: Literal["picard", "infomax"] = "picard"
    remove: tuple[Artefact, ...] = ("muscle", "eye", "heart", "line_noise", "channel_noise")
    threshold: float = 0.6

    def __post_init__(self) -> None:
        _check_fraction(self, "cleaning.ica", "threshold")
        require("cleaning.ica.n_components", self.n_components, self.n_components >= 2, "2 or more")


@dataclass(frozen=True, kw_only=True)
class Rejection:
    """Which epochs are dropped, besides those with a flat or clipped channel. `null` turns a test off.

    Args:
        amplitude: The limit on any channel's absolute value, in µV.
        peak_to_peak: The limit on any channel's range, in µV.
        variance_z: The limit on an epoch's z-score of variance among the recording's epochs.
        robust_z: The limit on its robust z-scores of log energy and log range.
    """

    amplitude: float | None = None
    peak_to_peak: float | None = 500.0
    variance_z: float | None = None
    robust_z: float | None = 6.0

    def __post_init__(self) -> None:
        _check_positive(self, "cleaning.rejection", "amplitude", "peak_to_peak", "variance_z", "robust_z")


@dataclass(frozen=True, kw_only=True)
class Cleaning:
    """How every recording becomes epochs.

    Args:
        band: The edges of the band-pass in Hz. The upper one is lowered to what the sampling rates can hold.
        filter: A windowed FIR filter, or a fourth-order Butterworth filter. Neither shifts the phase. `null` turns the
            band-pass off, for signals that are already filtered; `band` then states what they hold.
        notch: Mains frequencies to remove, in Hz.
        sfreq: The sampling rate of the epochs, in Hz. Null keeps the cohort's commonest.
        reference: The average of the study's channels, or the reference that the file has. `auto` uses the average with
            five or more channels, since subtracting the average of fewer cancels much of the signal.
        bad_channels: Which channels are replaced by interpolation.
        ica: Removes artefacts by independent component analysis. Null leaves that step out.
        epoch_seconds: The length of an epoch, in seconds.
        step_seconds: The seconds from one epoch's start to the next. Null is the length, so that epochs do not overlap.
        margin_seconds: The seconds of signal that must lie before and after an epoch, and are not part of it.
        rejection: Which epochs are dropped.
        min_epochs: A recording with fewer clean epochs is excluded.
        max_epochs: Only a recording's first clean epochs are used, up to this many. Set `min_epochs` to the same number
            to give all recordings the same duration.
    """

    band: tuple[float, float] = (1.0, 45.0)
    filter: Literal["fir", "butterworth"] | None = "fir"
    notch: tuple[float, ...] = ()
    sfreq: float | None = 128.0
    reference: Literal["auto", "average", "native"] = "auto"
    bad_channels: BadChannels = BadChannels()
    ica: Ica | None = None
    epoch_seconds: float = 2.0
    step_seconds: float | None = None
    margin_seconds: float = 0.0
    rejection: Rejection = Rejection()
    min_epochs: int = 5
    max_epochs: int | None = None

    def __post_init__(self) -> None:
        _check_positive(self, "cleaning", "sfreq", "epoch_seconds", "step_seconds", "min_epochs")
        most, wanted = self.max_epochs, f"at least cleaning.min_epochs, which is {self.min_epochs}, or null"
        require("cleaning.max_epochs", most, most is None or most >= self.min_epochs, wanted)
        require("cleaning.sfreq", self.sfreq, (self.sfreq or 0) <= MAX_SFREQ, f"at most {MAX_SFREQ:,} Hz")
        step, least = self.step_seconds, self.epoch_seconds / MAX_OVERLAPPING
        wanted = f"at least {least:g}, so that at most {MAX_OVERLAPPING} epochs overlap"
        require("cleaning.step_seconds", step, step is None or step >= least, wanted)
        require("cleaning.epoch_seconds", self.epoch_seconds, 0.01 <= self.epoch_seconds <= 3600, "0.01 to 3,600 s")
        low, high = self.band
        require("cleaning.band", [low, high], 0 < low < high, "two rising frequencies above 0, as in [1, 45]")
        is_mains = all(frequency > 2 for frequency in self.notch)
        require("cleaning.notch", list(self.notch), is_mains, "mains frequencies in Hz, as in [50]")
        require("cleaning.margin_seconds", self.margin_seconds, self.margin_seconds >= 0, "0 or more")
        if self.ica and self.reference == "native":
            raise UserError(
                f"cleaning.reference is {self.reference}, but ICLabel knows only average-referenced components. "
                "Set it to average, or cleaning.ica to null."
            )
