# GSTS on HBN, four paradigms by four targets: selection, then the mean of the tuned families that screening keeps.
include: [base.yaml]
name: gsts
primary: gsts
models:
  gsts:
    class_path: eegdx.learning.Screened
    every_family:
      steps: &gsts [eegdx.tabular.GranularitySelector]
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
analyses:
  roc:
    class_path: eegdx.analyses.gsts.RocPanels
    init_args:
      grid: &grid
        paradigms: [eyes_closed, eyes_open, movie, surround_suppression]
        targets: [p_factor, attention, internalizing, externalizing]
        screening: {class_path: eegdx.learning.Screened, families: *families} # On all features.
      permutations: 1000
  all_subjects:
    class_path: eegdx.analyses.gsts.AllSubjects
    init_args:
      grid: *grid
      learner: {class_path: eegdx.tabular.TabularLearner, steps: *gsts}
  density:
    class_path: eegdx.analyses.gsts.SelectionDensity
    init_args: {grid: *grid}
