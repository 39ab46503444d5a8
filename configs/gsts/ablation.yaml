# The seven combinations of granularities, each without selection and under the same families as in main.yaml.
include: [base.yaml]
name: gsts-ablation
primary: all
models:
  all: &all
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
  global:
    <<: *all
    every_family: {features: {keep: {granularity: [global]}}}
  region:
    <<: *all
    every_family: {features: {keep: {granularity: [region]}}}
  channel:
    <<: *all
    every_family: {features: {keep: {granularity: [channel]}}}
  global_region:
    <<: *all
    every_family: {features: {keep: {granularity: [global, region]}}}
  global_channel:
    <<: *all
    every_family: {features: {keep: {granularity: [global, channel]}}}
  region_channel:
    <<: *all
    every_family: {features: {keep: {granularity: [region, channel]}}}
analyses:
  ablation:
    class_path: eegdx.analyses.gsts.Comparison
    init_args:
      title: Granularity ablation
      reference: all
      grid:
        paradigms: [eyes_closed, movie]
        targets: [p_factor, attention, internalizing, externalizing]
        screening: *all
