# The paper's four ablations, and the random-weight control on the same epochs.
include: [main.yaml]
name: emdd-ablations
models:
  eegpt_only:
    class_path: eegdx.training.FusionLearner
    init_args:
      encoder: {class_path: eegdx.training.PretrainedEEGPT}
      k: 0
  eegpt_random:
    class_path: eegdx.training.FusionLearner
    init_args:
      encoder: {class_path: eegdx.training.RandomEEGPT}
      rank_with_validation: true
analyses:
  explanations:
    init_args:
      models: [eegpt]
      ablations: [no_alignment, no_quality_control, plain_prompt]
