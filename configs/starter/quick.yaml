# The recommended start: trees, three linear models and their mean, with no network. Needs only --data.path.
include: [trees.yaml]
name: quick
models:
  spectrum:
    class_path: eegdx.tabular.LinearLearner
    init_args:
      features: {preset: spectrum}
  tangent:
    class_path: eegdx.tabular.LinearLearner
    init_args:
      features: {preset: tangent}
      standardise: false
  shape:
    class_path: eegdx.tabular.LinearLearner
    init_args:
      features: {preset: shape}
  ensemble:
    class_path: eegdx.learning.Ensemble
    init_args:
      members: [xgboost, spectrum, tangent, shape]
