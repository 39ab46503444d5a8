# CONFOUND's cross-task explanation concordance. Its null refits XGBoost 10,000 times: use many workers.
include: [main.yaml]
analyses:
  ctec:
    class_path: eegdx.analyses.concordance.Concordance
    init_args:
      trees: xgboost
      networks: [eegnet, conformer]
      gradients: {epochs_per_subject: null}
      top: [10, 20, 50, 100, 200, 500, 1000]
      permutations: 1000
      refit: always
studies:
  eyes_open: {analyses: {ctec: null}}
