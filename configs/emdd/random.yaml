# The control: E-MDD's locked test with an EEGPT of random weights, and template texts. It downloads nothing.
name: emdd-random-control
include: [cleaning/emdd]
seed: 42
split: {scheme: locked, test_fraction: 0.3}
features: {preset: emdd}
models:
  eegpt_random:
    class_path: eegdx.training.FusionLearner
    init_args:
      encoder: {class_path: eegdx.training.RandomEEGPT}
      rank_with_validation: true
      epochs_per_recording: 20 # For training and testing, since EEGPT is slow on a CPU.
analyses:
  explanations:
    class_path: eegdx.analyses.evidence.Explanations
