"""Named features of clean epochs, for any montage."""

from eegdx.features.asymmetry import Asymmetry
from eegdx.features.connectivity import Connectivity
from eegdx.features.covariance import TangentSpace
from eegdx.features.epochs import Epochs
from eegdx.features.family import ChannelFamily, Family, Feature, FixedFamily, LearnedFamily
from eegdx.features.feature_set import FeatureSet, FittedFeatures
from eegdx.features.layout import Layout
from eegdx.features.microstates import Microstates
from eegdx.features.power import BandPower, LogSpectrum, PowerDynamics, PowerRatio
from eegdx.features.spectrum import AperiodicLine, MeanFrequency, SpectralEntropy, SpectralModel
from eegdx.features.waveform import (
    DetrendedFluctuation,
    DifferentialEntropy,
    FuzzyEntropy,
    Higuchi,
    Hjorth,
    LempelZiv,
    PermutationEntropy,
    SampleEntropy,
)

__all__ = [
    "AperiodicLine",
    "Asymmetry",
    "BandPower",
    "ChannelFamily",
    "Connectivity",
    "DetrendedFluctuation",
    "DifferentialEntropy",
    "Epochs",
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
    "TangentSpace",
]
