"""How signal files are to be understood."""

from dataclasses import dataclass, field
from typing import Literal

from eegdx.core.errors import UserError

Unit = Literal["V", "mV", "uV", "nV"]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Which channels to take from a file, and how.

    Args:
        channels: The study's channels, in order. By default, the scalp channels that most recordings have.
        channel_map: A file's channel name to its electrode, as in `EEG_1: Fp1`, or to `ignore`.
        montage: The MNE montage that names and places the electrodes. By default 10-05, or EGI's net for E1 to E128.
        units: The unit of the numbers in files whose own unit is blank, or gives amplitudes that no scalp does.
        skip_annotations: Stretches are left out if a word of their annotation starts with one of these, in any case.
    """

    channels: tuple[str, ...] | None = None
    channel_map: dict[str, str] = field(default_factory=dict)
    montage: str | None = None
    units: Unit | None = None
    skip_annotations: tuple[str, ...] = ("bad", "hyperventilation", "hv", "photic")

    def __post_init__(self) -> None:
        if self.channels is not None and not self.channels:
            raise UserError("data.channels is empty. List the electrodes to use, or leave the setting out.")
        if not all(word.strip() for word in self.skip_annotations):
            raise UserError("data.skip_annotations holds an empty word, which would match everything. Remove it.")
