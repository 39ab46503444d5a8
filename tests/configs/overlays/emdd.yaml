# Makes any config in configs/emdd/ small. The test caps the epochs and supplies the weights.
workers: 1
cleaning: {ica: null}
trainer: {max_epochs: 2}
analyses: {confounds: null}
