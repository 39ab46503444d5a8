# Trees, the linear models of the spectrum and the tangent space, two networks and the mean of all five,
# with the analyses that suit any cohort. Needs only --data.path.
include: [quick.yaml, eegnet.yaml]
name: all
models:
  shape: null
  conformer:
    class_path: eegdx.training.NeuralLearner
    init_args:
      network: eegdx.models.CompactConformer
      learning_rate: 0.001
  ensemble:
    class_path: eegdx.learning.Ensemble
    init_args:
      members: [xgboost, spectrum, tangent, eegnet, conformer]
analyses:
  chance:
    class_path: eegdx.analyses.significance.PermutationTest
  controls:
    class_path: eegdx.analyses.confounds.ConfoundControls
  attribution:
    class_path: eegdx.analyses.attribution.Attribution
