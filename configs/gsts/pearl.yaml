# GSTS against no selection and a dummy on PEARL's depression ratings, with eyes closed and with eyes open.
include: [base.yaml]
name: gsts-pearl
data:
  target: BDI
  extremes: [0.5, 0.5] # Split at the median, so that nobody is left out.
primary: gsts
models:
  full: &full
    class_path: eegdx.learning.Screened
    families: # The two that the paper chose on HBN. Of two families, screening always keeps both.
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
  gsts:
    <<: *full
    every_family:
      steps: &gsts [eegdx.tabular.GranularitySelector]
  dummy:
    class_path: eegdx.tabular.TabularLearner
    estimator: {class_path: sklearn.dummy.DummyClassifier, strategy: uniform}
analyses:
  selectors:
    class_path: eegdx.analyses.gsts.Comparison
    init_args:
      title: Feature selection
      reference: full
      grid: &grid {paradigms: [eyes_closed, eyes_open], targets: [BDI]}
  roc:
    class_path: eegdx.analyses.gsts.RocPanels
    init_args:
      grid: *grid
      models: [full, gsts]
      permutations: 1000
  all_subjects:
    class_path: eegdx.analyses.gsts.AllSubjects
    init_args:
      grid: *grid
      models: [gsts]
      learner: {class_path: eegdx.tabular.TabularLearner, steps: *gsts}
