# CONFOUND's test of XGBoost against chance, with 5,000 refits. main.yaml holds the predictions fixed.
include: [main.yaml]
analyses:
  chance_refitted:
    class_path: eegdx.analyses.significance.PermutationTest
    init_args: {models: [xgboost], metric: balanced_accuracy, permutations: 1000, refit: always}
studies:
  eyes_open: {analyses: {chance_refitted: null}}
