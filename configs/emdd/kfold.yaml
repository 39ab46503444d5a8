# The three encoders in 10-fold cross-validation, with template texts. Without EEGPT's weights, add --models.eegpt null.
include: [encoders.yaml]
name: emdd-kfold
split: {scheme: kfold, folds: 10}
