# The three encoders, leaving one subject out. Without EEGPT's weights, add --models.eegpt null.
include: [kfold.yaml]
name: emdd-loso
split: {scheme: loso}
