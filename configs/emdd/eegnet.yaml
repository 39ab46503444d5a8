# E-MDD's locked test with the EEGNet encoder and template texts. It downloads nothing.
name: emdd-eegnet
include: [cleaning/emdd]
seed: 42
split: {scheme: locked, test_fraction: 0.3}
features: {preset: emdd}
models:
  eegnet:
    class_path: eegdx.training.FusionLearner
    init_args:
      encoder:
        class_path: eegdx.training.TrainedEncoder
        init_args:
          network: {class_path: eegdx.models.EEGNet}
      rank_with_validation: true
analyses:
  explanations:
    class_path: eegdx.analyses.evidence.Explanations
