"""Which recordings least resemble the rest of their cohort. Labels play no part in it."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from eegdx.data.store import SignalInfo
from eegdx.evaluation.weighted import Floats
from eegdx.screening import appearance

_LEAST_SPREADS = {
    "overall amplitude": 1.0,
    "shape of the spectrum": 0.5,
    "power at {}": 0.5,
    "share of epochs rejected": 0.1,
    "number of interpolated channels": 1.0,
}
"""In dB, and then in the last two's own units. Where nearly all agree, a trifle would otherwise rank first."""
_MAD_TO_SD = 1.4826


def unusualness(
    spectra: Floats, band_power: Floats, channels: Sequence[str], rejected: Floats, interpolated: Floats
) -> pd.DataFrame:
    """For each recording its largest robust `z`-score, and the `measure` that has it. Powers are in decibels."""
    level = spectra.mean(axis=1)
    shape = _from_median(spectra - level[:, None])
    by_channel = _from_median(band_power - np.median(band_power, axis=1, keepdims=True))
    sizes = np.abs(by_channel.sum(axis=2)) / max(1, by_channel.shape[2])
    values = np.column_stack([level, np.sqrt((shape**2).mean(axis=1)), sizes.max(axis=1), rejected, interpolated])
    excess = _from_median(values)
    z = excess / np.maximum(_MAD_TO_SD * np.median(np.abs(excess), axis=0), list(_LEAST_SPREADS.values()))
    z[:, 0] = np.abs(z[:, 0])  # Only the amplitude can also be too low.
    names = list(_LEAST_SPREADS)
    measures = [names[row.argmax()].format(channels[size.argmax()]) for row, size in zip(z, sizes, strict=True)]
    return pd.DataFrame({"z": z.max(axis=1).clip(0), "measure": measures})


def _from_median(values: Floats) -> Floats:
    return np.asarray(values - np.median(values, axis=0))


def with_unusualness(recordings: pd.DataFrame, measures: Mapping[int, Floats], signal: SignalInfo) -> pd.DataFrame:
    """`recordings.csv` with `z` and `measure`, within each condition. `measures` are by the table's index."""
    table = recordings.assign(z=np.nan, measure="")
    used = table[(table.status == "used") & table.index.isin(list(measures))]
    for _, rows in used.groupby("condition"):
        spectra, power = appearance.powers(np.array([measures[row] for row in rows.index]), signal)
        rejected = (rows.epochs_rejected / (rows.epochs_rejected + rows.n_epochs)).to_numpy()
        scores = unusualness(spectra, power, signal.ch_names, rejected, rows.channels_interpolated.to_numpy())
        table.loc[rows.index, ["z", "measure"]] = scores.set_axis(rows.index)
    return table
