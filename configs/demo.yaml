# A simulated cohort: patients have more frontal theta, and are older than the controls.
name: demo
data:
  simulate: {subjects: 60, age_confound: 0.8, conditions: [eyes_closed]}
  confounds: [age]
models:
  xgboost:
    class_path: eegdx.tabular.TabularLearner
  eegnet:
    class_path: eegdx.training.NeuralLearner
    init_args:
      trainer: {max_epochs: 12}
  ensemble:
    class_path: eegdx.learning.Ensemble
    init_args:
      members: [xgboost, eegnet]
analyses:
  attribution:
    class_path: eegdx.analyses.attribution.Attribution
    init_args:
      gradients: {epochs_per_subject: 4}
