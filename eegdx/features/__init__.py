"""Named features of clean epochs, for any montage."""

from eegdx.features.epochs import Epochs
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
from eegdx.features.family import ChannelFamily, EvokedFamily, Family, Feature, FixedFamily, LearnedFamily
from eegdx.features.feature_set import FeatureSet, FittedFeatures
from eegdx.features.layout import Layout

__all__ = [
    "AperiodicLine",
    "Asymmetry",
    "BandPower",
    "ChannelFamily",
    "Connectivity",
    "DetrendedFluctuation",
    "DifferentialEntropy",
    "Epochs",
    "EvokedAmplitudes",
    "EvokedComponent",
    "EvokedFamily",
    "Family",
    "Feature",
    "FeatureSet",
    "FittedFeatures",
    "FixedFamily",
    "FuzzyEntropy",
    "Higuchi",
    "Hjorth",
    "Layout",
    "LearnedFamily",
    "LempelZiv",
    "LogSpectrum",
    "MeanFrequency",
    "Microstates",
    "PermutationEntropy",
    "PowerDynamics",
    "PowerRatio",
    "SampleEntropy",
    "SpectralEntropy",
    "SpectralModel",
    "SpectrumShape",
    "TangentSpace",
]
