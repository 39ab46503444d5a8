# GSTS's six model families on all features, tested against the dummy, and the mean of those that screening keeps.
include: [base.yaml]
name: gsts-screening
primary: screened
models:
  dummy:
    class_path: eegdx.tabular.TabularLearner
    estimator: {class_path: sklearn.dummy.DummyClassifier, strategy: uniform}
  l2_logistic: &l2_logistic
    class_path: eegdx.learning.Tuned
    learner:
      class_path: eegdx.tabular.TabularLearner
      estimator: {class_path: sklearn.linear_model.LogisticRegression, max_iter: 1000}
    grid: {estimator.C: [0.01, 1]}
  elastic_net: &elastic_net
    class_path: eegdx.learning.Tuned
    learner:
      class_path: eegdx.tabular.TabularLearner
      estimator: {class_path: sklearn.linear_model.LogisticRegression, solver: saga, l1_ratio: 0.5, tol: 0.001}
    grid: {estimator.C: [0.1, 1]}
  linear_svm: &linear_svm
    class_path: eegdx.learning.Tuned
    learner:
      class_path: eegdx.tabular.TabularLearner
      # Calibrated, since an ensemble averages probabilities.
      estimator:
        class_path: sklearn.calibration.CalibratedClassifierCV
        init_args: {estimator: {class_path: sklearn.svm.LinearSVC}, cv: 3, ensemble: false}
    grid: {estimator.estimator.C: [0.001, 0.1]}
  random_forest: &random_forest
    class_path: eegdx.learning.Tuned
    learner:
      class_path: eegdx.tabular.TabularLearner
      estimator: {class_path: sklearn.ensemble.RandomForestClassifier, n_estimators: 200}
    grid: {estimator.min_samples_leaf: [1, 5]}
  xgboost: &xgboost
    class_path: eegdx.learning.Tuned
    learner:
      class_path: eegdx.tabular.TabularLearner
    grid: {boosting.max_depth: [2, 4]}
  screened: &screened
    class_path: eegdx.learning.Screened
    families:
      l2_logistic: *l2_logistic
      elastic_net: *elastic_net
      linear_svm: *linear_svm
      random_forest: *random_forest
      xgboost: *xgboost
analyses:
  screening:
    class_path: eegdx.analyses.gsts.Screening
    init_args:
      reference: dummy
      grid:
        paradigms: [eyes_closed, eyes_open, movie, surround_suppression]
        targets: [p_factor, attention, internalizing, externalizing]
        screening: *screened
