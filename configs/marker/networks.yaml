# MARKER's two networks. The paper gives ranges for its three configurations of each; these span them.
include: [base.yaml]
name: marker-networks
models:
  eegnet:
    class_path: eegdx.learning.Tuned
    init_args:
      inner: split
      learner:
        class_path: eegdx.training.NeuralLearner
        init_args: &training
          network: {class_path: eegdx.models.EEGNet, init_args: {D: 2, kernel_length: 64, depthwise_kernel_length: 16}}
          batch_size: 64
          epochs_per_subject: 56
          redraw_epochs: false
          patience: 10
          augmentation: {noise: 0.01, time_shift: 0.1, amplitude_scaling: 0.1, channel_dropout: 0}
          trainer: {max_epochs: 80, min_epochs: 0} # As in the paper, early stopping may keep any pass.
      variants:
        baseline:
          network: {F1: 8, F2: 16, drop_prob: 0.25}
          learning_rate: 1.0e-3
          weight_decay: 1.0e-5
        regularised:
          network: {F1: 8, F2: 16, drop_prob: 0.5}
          learning_rate: 3.0e-4
          weight_decay: 1.0e-4
          augmentation: {noise: 0.03}
        larger:
          network: {F1: 16, F2: 32, drop_prob: 0.5}
          learning_rate: 1.0e-3
          weight_decay: 1.0e-4
          augmentation: {noise: 0.05}
  cnn1d:
    class_path: eegdx.learning.Tuned
    init_args:
      inner: split
      learner:
        class_path: eegdx.training.NeuralLearner
        init_args:
          <<: *training
          network: eegdx.models.CNN1D
      variants:
        baseline:
          network: {base_filters: 16, kernel_lengths: [9, 7, 5], drop_prob: 0.25}
          learning_rate: 1.0e-3
          weight_decay: 1.0e-5
        regularised:
          network: {base_filters: 8, kernel_lengths: [15, 9, 5], drop_prob: 0.5}
          learning_rate: 3.0e-4
          weight_decay: 1.0e-4
          augmentation: {noise: 0.03}
        larger:
          network: {base_filters: 32, kernel_lengths: [15, 9, 5], drop_prob: 0.4}
          learning_rate: 1.0e-3
          weight_decay: 1.0e-4
          augmentation: {noise: 0.05}
analyses:
  tuning:
    class_path: eegdx.analyses.markers.TuningChoices
