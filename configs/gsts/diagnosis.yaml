# GSTS against no selection on any cohort with a diagnosis, such as Mumtaz. Needs only --data.path.
# To be quick, it takes the mean of a random forest and XGBoost with fixed settings, and neither screens nor tunes.
include: [base.yaml]
name: gsts-diagnosis
data: {target: diagnosis, conditions: [], extremes: null}
primary: gsts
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
  gsts:
    <<: *full
    steps: [eegdx.tabular.GranularitySelector]
analyses:
  selectors:
    class_path: eegdx.analyses.gsts.Comparison
    init_args: {title: Feature selection, reference: full}
  density:
    class_path: eegdx.analyses.gsts.SelectionDensity
