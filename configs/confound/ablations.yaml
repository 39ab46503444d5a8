# CONFOUND's ablations. eegnet_plain differs from eegnet in augmentation, and from the child study eyes_open in input.
include: [main.yaml]
models:
  eegnet_plain:
    class_path: eegdx.training.NeuralLearner
    init_args:
      <<: &training {learning_rate: 0.0005, weight_decay: 0.001, epochs_per_subject: null, monitor: balanced_accuracy, patience: 20}
      network:
        class_path: eegdx.models.EEGNet
        init_args: {F2: 16}
      augmentation: {noise: 0.0, time_shift: 0.0, channel_dropout: 0.0, amplitude_scaling: 0.0}
  conformer_focal:
    class_path: eegdx.training.NeuralLearner
    init_args:
      <<: *training
      network: eegdx.models.CompactConformer
      focal_gamma: 2.0
studies:
  eyes_open: {models: {eegnet_plain: null, conformer_focal: null}}
