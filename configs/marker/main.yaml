# MARKER's published three-component marker under four classifiers, each tuned inside the fold.
include: [base.yaml]
name: marker
features: {preset: marker3}
primary: rbf_svm
models:
  rbf_svm:
    class_path: eegdx.learning.Tuned
    init_args:
      learner: {class_path: eegdx.tabular.TabularLearner, estimator: sklearn.svm.SVC}
      grid: {estimator.C: [1, 10], estimator.gamma: [scale, 0.1]}
      folds: 3
  linear_svm:
    class_path: eegdx.learning.Tuned
    init_args:
      learner:
        class_path: eegdx.tabular.TabularLearner
        estimator: {class_path: sklearn.svm.SVC, kernel: linear}
      grid: {estimator.C: [1, 0.1, 10]}
      folds: 3
  ridge_logistic:
    class_path: eegdx.learning.Tuned
    init_args:
      learner: {class_path: eegdx.tabular.TabularLearner, estimator: sklearn.linear_model.LogisticRegression}
      grid: {estimator.C: [1, 0.1, 10]}
      folds: 3
  shrinkage_lda:
    class_path: eegdx.tabular.TabularLearner
    init_args:
      estimator: {class_path: sklearn.discriminant_analysis.LinearDiscriminantAnalysis, solver: lsqr, shrinkage: auto}
analyses:
  demographics:
    class_path: eegdx.analyses.markers.Demographics
  chance:
    class_path: eegdx.analyses.significance.PermutationTest
    # Fixed predictions give far too many false positives under leave-one-out, so this refits whatever it costs.
    init_args: {models: [rbf_svm], refit: always}
  shap:
    class_path: eegdx.analyses.markers.KernelShap
    init_args: {models: [rbf_svm]}
