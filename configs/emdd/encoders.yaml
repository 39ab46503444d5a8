# The three encoders on one locked test, with template texts. Without EEGPT's weights, add --models.eegpt null.
include: [main.yaml, eegnet.yaml, conformer.yaml]
name: emdd-encoders
analyses:
  explanations:
    init_args: {narrator: null}
