# A sweep of EEGNet for Weights & Biases. Put your cohort in place of `cohort`, and then run
#   wandb sweep --project my-project examples/sweep.yaml
# It prints the `wandb agent` command that runs the trials.
method: random
run_cap: 20
metric:
  name: validation/auc # For a rating: validation/r2
  goal: maximize
parameters:
  models.eegnet.learning_rate: {distribution: log_uniform_values, min: 0.0003, max: 0.01}
  models.eegnet.weight_decay: {values: [0.0, 0.01, 0.1]}
  models.eegnet.network.drop_prob: {values: [0.25, 0.5]}
  models.eegnet.epochs_per_subject: {values: [50, 100, null]}
command:
  - eegdx
  - fit
  - --config=starter/eegnet
  - --data.path=cohort
  - --split.scheme=locked # The test subjects then take no part in ranking the trials.
  - ${args}
