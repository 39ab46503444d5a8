# The seven combinations of granularities, each under the mean of a random forest and XGBoost.
include: [base.yaml]
name: gsts-ablation
models:
  all: &all
    class_path: eegdx.tabular.TabularLearner
    estimator:
      class_path: sklearn.ensemble.VotingClassifier
      init_args:
        voting: soft
        estimators:
          - [forest, {class_path: sklearn.ensemble.RandomForestClassifier, init_args: {n_estimators: 200}}]
          - - xgboost
            - class_path: xgboost.XGBClassifier
              init_args: {max_depth: 3, learning_rate: 0.1, subsample: 0.8, colsample_bytree: 0.3, tree_method: exact}
  global:
    <<: *all
    features: {preset: gsts, keep: {granularity: [global]}}
  region:
    <<: *all
    features: {preset: gsts, keep: {granularity: [region]}}
  channel:
    <<: *all
    features: {preset: gsts, keep: {granularity: [channel]}}
  global_region:
    <<: *all
    features: {preset: gsts, keep: {granularity: [global, region]}}
  global_channel:
    <<: *all
    features: {preset: gsts, keep: {granularity: [global, channel]}}
  region_channel:
    <<: *all
    features: {preset: gsts, keep: {granularity: [region, channel]}}
analyses:
  ablation:
    class_path: eegdx.analyses.gsts.Comparison
    init_args:
      title: Granularity ablation
      reference: all
      grid:
        paradigms: [eyes_closed, movie]
        targets: [p_factor, attention, internalizing, externalizing]
