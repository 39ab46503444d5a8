# XGBoost on the general feature set. Needs only --data.path.
name: trees
models:
  xgboost:
    class_path: eegdx.tabular.TabularLearner
