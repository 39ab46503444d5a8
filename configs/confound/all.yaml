# Every experiment of CONFOUND.
include: [ablations.yaml, pairs.yaml, controls.yaml, brain_age.yaml, ctec.yaml, significance.yaml]
