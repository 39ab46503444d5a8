# CONFOUND on TDBRAIN: the cohort, Table 1, attribution and screening. Needs --data.path.
# The other configs of this folder add to the same study, so its models are trained once.
include: [cleaning/confound]
name: confound
seed: 42
data:
  layout: tdbrain
  select:
    session: 1
    DISC/REP: DISCOVERY
    diagnosis: [HEALTHY, MDD, ADHD, SMC, OCD]
  conditions: [eyes_open, eyes_closed]
  confounds: [age]
split: {scheme: kfold, folds: 5}
features: {preset: confound}
trainer: {max_epochs: 100, min_epochs: 0, check_val_every_n_epoch: 5, gradient_clip_val: 1.0}
primary: ensemble
models:
  xgboost:
    class_path: eegdx.tabular.TabularLearner
    init_args:
      boosting: {n_estimators: 300, max_depth: 6, learning_rate: 0.05, subsample: 0.8, colsample_bytree: 0.8, min_child_weight: 1.0}
  eegnet:
    class_path: eegdx.training.NeuralLearner
    init_args:
      <<: &training
        batch_size: 64
        learning_rate: 0.0005
        weight_decay: 0.001
        epochs_per_subject: null
        augmentation: {noise: 0.1, time_shift: 0.1, channel_dropout: 0.1, amplitude_scaling: 0.2}
        monitor: balanced_accuracy
        patience: 20
      network:
        class_path: eegdx.models.EEGNet
        init_args: {F1: 8, D: 2, F2: 16, kernel_length: 64, drop_prob: 0.25}
  conformer:
    class_path: eegdx.training.NeuralLearner
    init_args:
      <<: *training
      network:
        class_path: eegdx.models.CompactConformer
        init_args: {F1: 16, D: 2, num_heads: 4, num_layers: 2, patch_length: 8, drop_prob: 0.3}
  ensemble:
    class_path: eegdx.learning.Ensemble
    init_args:
      members: [eegnet, conformer]
analyses:
  demographics:
    class_path: eegdx.analyses.markers.Demographics
  views:
    class_path: eegdx.analyses.views.FeatureViews
  chance:
    class_path: eegdx.analyses.significance.PermutationTest
    init_args: {metric: balanced_accuracy, permutations: 1000}
  attribution:
    class_path: eegdx.analyses.attribution.Attribution
    init_args:
      models: [xgboost, eegnet, conformer]
      gradients: {epochs_per_subject: null}
      screening: [10, 20, 30, 50]
studies:
  eyes_open: # Table 1's second row: EEGNet on one condition, without augmentation.
    data: {conditions: [eyes_open]}
    primary: eegnet
    models:
      eegnet:
        init_args:
          augmentation: {noise: 0.0, time_shift: 0.0, channel_dropout: 0.0, amplitude_scaling: 0.0}
      xgboost: null
      conformer: null
      ensemble: null
    analyses: {attribution: null, demographics: null, views: null}
