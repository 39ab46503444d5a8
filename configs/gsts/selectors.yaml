# GSTS against its rivals, each before the mean of a random forest and XGBoost.
include: [base.yaml]
name: gsts-selectors
models:
  full: &full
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
  flat:
    <<: *full
    steps: [{class_path: eegdx.tabular.StabilitySelector, init_args: {k: 200}}]
  l1:
    <<: *full
    steps: [{class_path: eegdx.tabular.SparseSelector, init_args: {C: 0.1}}]
  elastic_net:
    <<: *full
    steps: [{class_path: eegdx.tabular.SparseSelector, init_args: {C: 0.1, l1_ratio: 0.1}}]
  pca:
    <<: *full
    steps: [{class_path: eegdx.tabular.PrincipalComponents, init_args: {k: 200}}]
  gsts:
    <<: *full
    steps: [eegdx.tabular.GranularitySelector]
  gsts_compact:
    <<: *full
    steps: [{class_path: eegdx.tabular.GranularitySelector, init_args: {k_global: 2, k_region: 10, k_channel: 20}}]
analyses:
  selectors:
    class_path: eegdx.analyses.gsts.Comparison
    init_args:
      title: Feature selection
      reference: full
      grid:
        paradigms: [eyes_closed, eyes_open, movie, surround_suppression]
        targets: [p_factor, attention, internalizing, externalizing]
