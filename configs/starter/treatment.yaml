# For a trial with two arms: starter/quick, and the test of whether the EEG predicts the difference between them.
# Needs --data.path, --data.target, either --data.baseline or --data.follow_up, and a column `arm`.
include: [quick.yaml]
name: treatment
analyses:
  arms:
    class_path: eegdx.analyses.treatment.ArmDifference
