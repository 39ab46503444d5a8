# E-MDD as published: the locked test with pretrained EEGPT, and texts by DeepSeek-R1-Distill-Qwen-7B.
# It downloads both. For template texts, add --analyses.explanations.narrator null.
name: emdd
include: [cleaning/emdd]
seed: 42
split: {scheme: locked, test_fraction: 0.3}
features: {preset: emdd}
primary: eegpt
models:
  eegpt:
    class_path: eegdx.training.FusionLearner
    init_args:
      encoder: {class_path: eegdx.training.PretrainedEEGPT}
      k: 20
      rank_with_validation: true
analyses:
  explanations:
    class_path: eegdx.analyses.evidence.Explanations
    init_args:
      narrator: {class_path: eegdx.analyses.narration.LocalLanguageModel}
      evidence:
        linked_biomarkers: # The eight of the paper's section 4.2.
          - absolute_power.delta.scalp
          - absolute_power.theta.scalp
          - absolute_power.alpha.scalp
          - absolute_power.beta.scalp
          - absolute_power.gamma.scalp
          - asymmetry.delta.all_pairs
          - asymmetry.theta.all_pairs
          - asymmetry.alpha.all_pairs
