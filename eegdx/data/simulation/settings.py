"""What a simulated cohort holds."""

from dataclasses import dataclass

from eegdx.core.errors import require

TEN_TWENTY = (
    *("Fp1", "Fp2", "F7", "F3", "Fz", "F4", "F8", "T7", "C3", "Cz"),
    *("C4", "T8", "P7", "P3", "Pz", "P4", "P8", "O1", "O2"),
)
ODDBALL = "oddball"
ODDBALL_SETTINGS = ("p300_amplitude", "patient_amplitude", "patient_delay", "patient_trials")
_RANGES = {
    "subjects": (1, 100_000),
    "effect": (-10, 10),
    "age_confound": (-10, 10),
    "site_confound": (0, 1),
    "age_mean": (5, 90),
    "age_sd": (0, 50),
    "seconds": (1, 86_400),
    "sfreq": (32, 10_000),
    "blinks": (0, 120),
    "mains": (1, 1000),
    "mains_amplitude": (0, 1000),
    "p300_amplitude": (0, 100),
    "patient_amplitude": (0, 10),
    "patient_delay": (-0.2, 0.3),
    "patient_trials": (0.05, 1),
    "seed": (0, 2**32),
}


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """A simulated cohort. Age and site always shape the EEG; they confound the diagnosis only when set to.

    Args:
        subjects: How many people.
        classes: The diagnoses. The first is the control group.
        shares: The relative size of each class. By default they are equal.
        effect: How far a diagnosis raises band power, in standard deviations between subjects. 0 means no effect.
        effect_channels: The channels that show the effect. By default the three channels nearest to Fz.
        effect_band: The effect's frequency band, in Hz. Each further diagnosis affects the next band of that width.
        age_confound: How much older the last class is than the first, in standard deviations.
        site_confound: From 0 (site is unrelated to class) to 1 (the first class is only at site A, the last at B).
        age_mean: The mean age, in years. Ages stay between 5 and 90.
        age_sd: The standard deviation of age within a class, in years.
        channels: Electrodes of the 10-05 system, or of EGI's net (E1 to E128 and Cz).
        conditions: Any of eyes_closed, eyes_open and oddball, a file each. Oddball has an event about once a second, of
            which every fifth on average is a `target`, and the rest are `standard`.
        seconds: The length of each recording, in seconds.
        sfreq: The sampling rate in Hz.
        blinks: Blinks per minute with open eyes. Closed eyes have a tenth as many.
        mains: The mains frequency in Hz.
        mains_amplitude: The typical amplitude of the mains at site A, in µV.
        p300_amplitude: In oddball, the controls' P300 after a target, in µV at Pz.
        patient_amplitude: The patients' P300, as a share of the controls'.
        patient_delay: How much later the patients' P300 comes, in seconds.
        patient_trials: The share of the events that patients get. Their recordings are as long as the controls'.
        seed: The same settings and seed give the same files.
    """

    subjects: int = 60
    classes: tuple[str, ...] = ("control", "patient")
    shares: tuple[float, ...] = ()
    effect: float = 2.5
    effect_channels: tuple[str, ...] = ()
    effect_band: tuple[float, float] = (4.0, 8.0)
    age_confound: float = 0.0
    site_confound: float = 0.0
    age_mean: float = 45.0
    age_sd: float = 11.0
    channels: tuple[str, ...] = TEN_TWENTY
    conditions: tuple[str, ...] = ("eyes_closed", "eyes_open")
    seconds: int = 60
    sfreq: int = 250
    blinks: float = 10.0
    mains: float = 50.0
    mains_amplitude: float = 2.0
    p300_amplitude: float = 12.0
    patient_amplitude: float = 1.0
    patient_delay: float = 0.0
    patient_trials: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            self._require(name, least <= getattr(self, name) <= most, f"a value from {least} to {most}")
        n_classes, (low, high) = len(self.classes), self.effect_band
        distinct = {name.strip().lower() for name in self.classes} - {""}
        self._require("classes", len(distinct) == n_classes > 1, "two or more different names")
        self._require("subjects", self.subjects >= n_classes, "at least one for each class")
        shares = self.shares or (1.0,) * n_classes
        self._require("shares", len(shares) == n_classes and min(shares) > 0, "a share above 0 for each class")
        self._require("channels", len(set(self.channels)) == len(self.channels) > 1, "two or more different electrodes")
        self._require("effect_channels", set(self.effect_channels) <= set(self.channels), "channels that are simulated")
        fits = 0 < low < high and low + (high - low) * (n_classes - 1) <= self.sfreq / 2
        self._require("effect_band", fits, "two rising frequencies that leave each diagnosis room below sfreq / 2")
        known = bool(self.conditions) and set(self.conditions) <= {"eyes_closed", "eyes_open", ODDBALL}
        self._require("conditions", known, "one or more of eyes_closed, eyes_open and oddball")
        is_planted = any(getattr(self, name) != getattr(Simulation, name) for name in ODDBALL_SETTINGS)
        self._require("conditions", ODDBALL in self.conditions or not is_planted, "oddball, which has the P300")

    def _require(self, name: str, holds: bool, remedy: str) -> None:
        require(f"The simulation's {name}", getattr(self, name), holds, remedy)
