"""How signal files are to be understood."""

from dataclasses import dataclass, field
from typing import Literal

Unit = Literal["V", "mV", "uV", "nV"]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Which channels to take from a file, and how.

    Args:
        channels: The study's channels, in order. By default, the scalp channels that most recordings have.
        channel_map: A file's channel name to its electrode, as in `EEG_1: Fp1`.
        montage: The MNE montage that names and places the electrodes. By default 10-05, or EGI's net for E1 to E128.
        units: The unit of the numbers in files whose own unit is blank, or gives amplitudes that no scalp does.
        skip_annotations: Stretches whose annotation starts with one of these words, in any case, are left out.
    """

    channels: tuple[str, ...] | None = None
    channel_map: dict[str, str] = field(default_factory=dict)
    montage: str | None = None
    units: Unit | None = None
    skip_annotations: tuple[str, ...] = ("bad", "hyperventilation", "hv", "photic")
