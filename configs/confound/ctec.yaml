# CONFOUND's cross-task explanation concordance. Its tests fit XGBoost about 10,000 times and the networks 190 times,
# so use many workers.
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
      network_permutations: 19 # The fewest with which agreement over channels can reach p = 0.05.
studies:
  eyes_open: {analyses: {ctec: null}}
