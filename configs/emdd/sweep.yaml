# The sweep over the number of biomarkers, in five folds of the development set.
include: [main.yaml]
name: emdd-sweep
analyses:
  explanations: null
  sweep:
    class_path: eegdx.analyses.evidence.BiomarkerSweep
    init_args:
      ks: [10, 20, 30, 40, 50, 60, 70, 80, 96]
      folds: 5
