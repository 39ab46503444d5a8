# E-MDD's locked test with the EEGConformer encoder and template texts. It downloads nothing.
# As in the paper, it differs from eegnet.yaml only in the network.
name: emdd-conformer
include: [cleaning/emdd]
seed: 42
split: {scheme: locked, test_fraction: 0.3}
features: {preset: emdd}
models:
  conformer:
    class_path: eegdx.training.FusionLearner
    init_args:
      encoder:
        class_path: eegdx.training.TrainedEncoder
        init_args:
          network: {class_path: eegdx.models.EEGConformer}
      rank_with_validation: true
analyses:
  explanations:
    class_path: eegdx.analyses.evidence.Explanations
