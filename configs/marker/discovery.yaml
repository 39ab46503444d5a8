# The same classifiers on a marker that every fold builds for itself from MARKER's whole feature set.
include: [main.yaml]
name: marker-discovery
features: {preset: marker_regions}
models:
  rbf_svm: {learner: {steps: &marker [{class_path: eegdx.tabular.MarkerSelector, init_args: {k: 3}}]}}
  linear_svm: {learner: {steps: *marker}}
  ridge_logistic: {learner: {steps: *marker}}
  shrinkage_lda: {steps: *marker}
analyses:
  exploration:
    class_path: eegdx.analyses.markers.Exploration
  components:
    class_path: eegdx.analyses.markers.MarkerComponents
    init_args: {models: [rbf_svm]}
