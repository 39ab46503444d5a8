# EEGNet on recordings without labels, for `pretrain`. Needs only --data.path. A study starts from it with init_from.
name: pretrain
models:
  eegnet:
    class_path: eegdx.training.PretrainingLearner
