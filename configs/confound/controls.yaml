# CONFOUND's Table 3 and Figure 12: residualisation, two age windows, true matching, and equal-size unmatched controls.
include: [main.yaml]
analyses:
  controls:
    class_path: eegdx.analyses.confounds.ConfoundControls
    init_args:
      models: [xgboost, eegnet, conformer]
      confounds: [age]
      metric: balanced_accuracy
      residualise: [1, 2]
      raw_residuals: true # The paper's own variant, beside the sound one.
      ranges:
        adults: {confound: age, low: 18, high: 70}
        middle: {confound: age, low: 25, high: 55, classes: [HEALTHY, MDD, ADHD, OCD]}
      match: true
      subsamples: 100
      network_subsamples: 0
studies:
  eyes_open: {analyses: {controls: null}}
