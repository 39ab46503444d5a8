# starter/quick, with what a paper needs besides: where the groups differ, whether the result depends on the cleaning,
# and what the models used. Needs only --data.path.
include: [quick.yaml]
name: paper
analyses:
  differences:
    class_path: eegdx.analyses.differences.Differences
  robustness:
    class_path: eegdx.analyses.robustness.Robustness
  attribution:
    class_path: eegdx.analyses.attribution.Attribution
    init_args:
      screening: []
