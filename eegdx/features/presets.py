"""The named feature sets. Stored models rely on what a name means, so a new recipe needs a new name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from eegdx.features.families.asymmetry import Asymmetry
from eegdx.features.families.connectivity import Connectivity
from eegdx.features.families.covariance import TangentSpace
from eegdx.features.families.evoked import EvokedAmplitudes, EvokedComponent
from eegdx.features.families.microstates import Microstates
from eegdx.features.families.power import BandPower, LogSpectrum, PowerDynamics, PowerRatio, SpectrumShape
from eegdx.features.families.spectrum import AperiodicLine, MeanFrequency, SpectralEntropy, SpectralModel
from eegdx.features.families.waveform import (
    DetrendedFluctuation,
    DifferentialEntropy,
    FuzzyEntropy,
    Higuchi,
    Hjorth,
    LempelZiv,
    PermutationEntropy,
    SampleEntropy,
)
from eegdx.features.family import Family, Granularity
from eegdx.features.layout import BROADBAND
from eegdx.features.regions import LOBES
from eegdx.features.summary import Statistic
from eegdx.features.waves import EVOKED_REGIONS

Preset = Literal[
    "general",
    "band_power",
    "spectrum",
    "shape",
    "tangent",
    "confound",
    "marker",
    "marker_regions",
    "marker3",
    "gsts",
    "emdd",
    "erp",
    "erp_waveform",
]

_SLOW_BANDS = {"delta": (1.0, 4.0), "theta": (4.0, 8.0), "alpha": (8.0, 13.0)}
_FIVE_BANDS = _SLOW_BANDS | {"beta": (13.0, 30.0), "gamma": (30.0, 45.0)}
_SIX_BANDS = _SLOW_BANDS | {"low_beta": (13.0, 20.0), "high_beta": (20.0, 30.0), "gamma": (30.0, 45.0)}
_FOUR_RATIOS = ("theta/beta", "alpha/beta", "theta/alpha", "delta+theta/alpha+beta")
_BOTH: tuple[Granularity, ...] = ("channel", "region")

_MARKER_BANDS = _FIVE_BANDS | {"gamma": (30.0, 40.0)}
_MARKER_REGIONS = {"frontal": ("Fp1", "Fp2", "F7", "F8"), "posterior": ("P3", "P4", "O1", "O2")}
_WHOLE_AND_BANDS = (BROADBAND, *_MARKER_BANDS)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that decides a set's columns. `FeatureSet` documents the fields."""

    families: tuple[Family, ...]
    statistics: tuple[Statistic, ...]
    bands: Mapping[str, tuple[float, float]] = field(default_factory=lambda: _FIVE_BANDS)
    regions: Mapping[str, tuple[str, ...]] = field(default_factory=lambda: dict.fromkeys(LOBES, ()))
    segment: float = 2.0
    contrast: tuple[str, ...] = ()


def _marker(granularity: tuple[Granularity, ...]) -> Recipe:
    """MARKER's candidate features, with the measures of single channels taken at these granularities."""
    return Recipe(
        families=(
            BandPower(granularity=granularity, scales=("absolute", "relative")),
            PowerRatio(granularity=granularity, ratios=_FOUR_RATIOS),
            FuzzyEntropy(granularity=granularity),
            PermutationEntropy(granularity=granularity, bands=_WHOLE_AND_BANDS),
            DifferentialEntropy(granularity=granularity, bands=_WHOLE_AND_BANDS),
            SpectralEntropy(granularity=granularity, bands=_WHOLE_AND_BANDS),
            Hjorth(granularity=granularity, parameters=("mobility", "complexity"), bands=_WHOLE_AND_BANDS),
            Asymmetry(pairs=(("Fp2", "Fp1"), ("F8", "F7"))),
            Connectivity(measures=("coherence",), over_pairs=("mean", "sd")),
        ),
        statistics=("mean", "median", "sd", "iqr"),
        bands=_MARKER_BANDS,
        regions=_MARKER_REGIONS,
        segment=1.0,
    )


PRESETS: dict[Preset, Recipe] = {
    "band_power": Recipe(families=(BandPower(scales=("log",)),), statistics=("median",)),
    "spectrum": Recipe(families=(LogSpectrum(),), statistics=("median",), bands=_SIX_BANDS),
    "shape": Recipe(
        families=(SpectrumShape(granularity=("region",), step=2.0),),
        statistics=("median",),
        bands=_SLOW_BANDS | {"beta": (13.0, 31.0)},
    ),
    "tangent": Recipe(families=(TangentSpace(),), statistics=("mean",), bands=_SIX_BANDS),
    # Only power is kept by channel, since cohorts are small. No measure here has a bias that follows a recording's
    # length, and medians shrug off the artefacts that cleaning missed.
    "general": Recipe(
        families=(
            BandPower(granularity=_BOTH),
            PowerRatio(granularity=("region",), log=True),
            Asymmetry(between=("regions",)),
            MeanFrequency(granularity=("region",)),
            AperiodicLine(granularity=("region",)),
            SpectralEntropy(granularity=("region",)),
            Hjorth(granularity=("region",), parameters=("mobility", "complexity")),
            Connectivity(),
        ),
        statistics=("median",),
    ),
    "confound": Recipe(
        families=(
            BandPower(granularity=_BOTH, scales=("absolute", "relative")),
            SpectralModel(granularity=_BOTH),
            PowerRatio(granularity=_BOTH, ratios=("theta/low_beta+high_beta",)),
            Asymmetry(bands=("alpha",)),
            Connectivity(within=True),
            SampleEntropy(granularity=_BOTH),
            LempelZiv(granularity=_BOTH),
            Higuchi(granularity=_BOTH),
            DetrendedFluctuation(granularity=_BOTH),
        ),
        statistics=("mean",),
        bands=_SIX_BANDS,
        contrast=("eyes_open", "eyes_closed"),
    ),
    "marker": _marker(("channel",)),
    "marker_regions": _marker(_BOTH),
    "marker3": Recipe(
        families=(
            Connectivity(measures=("coherence",), over_pairs=("sd",), bands=("beta", "gamma")),
            Asymmetry(pairs=(("F8", "F7"),), bands=("beta",)),
        ),
        statistics=("iqr",),
        bands=_MARKER_BANDS,
        regions=_MARKER_REGIONS,
        segment=1.0,
    ),
    "gsts": Recipe(
        families=(
            BandPower(granularity=_BOTH),
            Asymmetry(between=("regions",), scales=("log", "relative")),
            Connectivity(measures=("coherence", "plv"), extra_regions=("mastoid",), window=10),
            PowerDynamics(),
            DifferentialEntropy(),
            PowerRatio(log=True),
            AperiodicLine(),
            Hjorth(),
            SpectralEntropy(),
            Microstates(),
        ),
        statistics=("mean", "sd", "median"),
    ),
    "emdd": Recipe(
        families=(
            BandPower(granularity=("global", "region"), scales=("absolute", "relative")),
            PowerRatio(granularity=("global",), ratios=_FOUR_RATIOS),
            Asymmetry(between=("all_pairs", "hemispheres"), bands=("delta", "theta", "alpha", "beta")),
            Hjorth(granularity=("global",)),
            SpectralEntropy(granularity=("global",)),
        ),
        statistics=("mean",),
        regions=dict.fromkeys((*LOBES, "left", "right"), ()),
    ),
    "erp": Recipe(
        families=tuple(EvokedComponent(component=name) for name in ("n100", "mmn", "p300")),
        statistics=("mean",),
        regions=dict.fromkeys(EVOKED_REGIONS, ()),
    ),
    "erp_waveform": Recipe(families=(EvokedAmplitudes(),), statistics=("mean",)),
}
