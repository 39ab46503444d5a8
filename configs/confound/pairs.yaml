# CONFOUND's Table 2: every two diagnoses, and the Mantel test of age gap against accuracy.
include: [main.yaml]
analyses:
  pairs:
    class_path: eegdx.analyses.confounds.PairwiseProblems
    init_args: {models: [xgboost, eegnet, conformer], confounds: [age], metric: balanced_accuracy}
studies:
  eyes_open: {analyses: {pairs: null}}
