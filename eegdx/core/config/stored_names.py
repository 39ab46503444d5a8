"""The names under which studies store eegdx's classes.

They enter fingerprints, so a name never changes. A class may move to any file, as long as its name still imports it.
"""

_CLASSES = {
    "eegdx.analyses.attribution": ("Attribution",),
    "eegdx.analyses.brain_age": ("BrainAge",),
    "eegdx.analyses.concordance": ("Concordance",),
    "eegdx.analyses.confounds": ("ConfoundControls", "ConfoundTest", "PairwiseProblems"),
    "eegdx.analyses.differences": ("Differences",),
    "eegdx.analyses.evidence": ("BiomarkerSweep", "Explanations"),
    "eegdx.analyses.gsts": ("AllSubjects", "Comparison", "RocPanels", "Screening", "SelectionDensity"),
    "eegdx.analyses.markers": ("Demographics", "Exploration", "KernelShap", "MarkerComponents", "TuningChoices"),
    "eegdx.analyses.narration": ("LocalLanguageModel", "ServedLanguageModel"),
    "eegdx.analyses.planning": ("LearningCurve", "SampleSize"),
    "eegdx.analyses.robustness": ("Robustness",),
    "eegdx.analyses.significance": ("PermutationTest",),
    "eegdx.analyses.views": ("FeatureViews",),
    "eegdx.features": (
        "AperiodicLine",
        "Asymmetry",
        "BandPower",
        "Connectivity",
        "DetrendedFluctuation",
        "DifferentialEntropy",
        "FuzzyEntropy",
        "Higuchi",
        "Hjorth",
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
    ),
    "eegdx.learning": ("Balanced", "Ensemble", "Screened", "Tuned"),
    "eegdx.learning.screened": ("Prescreened",),
    "eegdx.tabular": ("LinearLearner", "PipelineLearner", "TabularLearner"),
    "eegdx.training": (
        "FineTuningLearner",
        "FusionLearner",
        "NeuralLearner",
        "PretrainedCBraMod",
        "PretrainedEEGPT",
        "PretrainedLaBraM",
        "PretrainingLearner",
        "RandomEEGPT",
        "TrainedEncoder",
    ),
}
STORED_NAMES = {name: f"{module}.{name}" for module, names in _CLASSES.items() for name in names}
"""By the class's own name."""
