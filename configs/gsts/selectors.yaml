# GSTS against other ways to select features. Each comes before the same families, and `gsts` is main.yaml's model.
include: [base.yaml]
name: gsts-selectors
primary: gsts
models:
  full: &full
    class_path: eegdx.learning.Screened
    families: &families
      l2_logistic:
        class_path: eegdx.learning.Tuned
        learner:
          class_path: eegdx.tabular.TabularLearner
          estimator: {class_path: sklearn.linear_model.LogisticRegression, max_iter: 1000}
        grid: {estimator.C: [0.01, 1]}
      elastic_net:
        class_path: eegdx.learning.Tuned
        learner:
          class_path: eegdx.tabular.TabularLearner
          estimator: {class_path: sklearn.linear_model.LogisticRegression, solver: saga, l1_ratio: 0.5, tol: 0.001}
        grid: {estimator.C: [0.1, 1]}
      linear_svm:
        class_path: eegdx.learning.Tuned
        learner:
          class_path: eegdx.tabular.TabularLearner
          # Calibrated, since an ensemble averages probabilities.
          estimator:
            class_path: sklearn.calibration.CalibratedClassifierCV
            init_args: {estimator: {class_path: sklearn.svm.LinearSVC}, cv: 3, ensemble: false}
        grid: {estimator.estimator.C: [0.001, 0.1]}
      random_forest:
        class_path: eegdx.learning.Tuned
        learner:
          class_path: eegdx.tabular.TabularLearner
          estimator: {class_path: sklearn.ensemble.RandomForestClassifier, n_estimators: 200}
        grid: {estimator.min_samples_leaf: [1, 5]}
      xgboost:
        class_path: eegdx.learning.Tuned
        learner:
          class_path: eegdx.tabular.TabularLearner
        grid: {boosting.max_depth: [2, 4]}
  flat:
    <<: *full
    every_family:
      steps: [{class_path: eegdx.tabular.StabilitySelector, init_args: {k: 200}}]
  l1:
    <<: *full
    every_family:
      steps: [{class_path: eegdx.tabular.SparseSelector, init_args: {C: 0.1}}]
  elastic_net:
    <<: *full
    every_family:
      steps: [{class_path: eegdx.tabular.SparseSelector, init_args: {C: 0.1, l1_ratio: 0.1}}]
  pca:
    <<: *full
    every_family:
      steps: [{class_path: eegdx.tabular.PrincipalComponents, init_args: {k: 200}}]
  gsts:
    <<: *full
    every_family:
      steps: [eegdx.tabular.GranularitySelector]
  gsts_compact:
    <<: *full
    every_family:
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
        screening: *full
