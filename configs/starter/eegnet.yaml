# EEGNet on clean epochs. Needs only --data.path.
name: eegnet
models:
  eegnet:
    class_path: eegdx.training.NeuralLearner
