workers: 1
data: {channels: [Fp1, Fp2, F3, F4, C3, C4, P3, P4, O1, O2]}
cleaning: {ica: null, min_epochs: 4, sfreq: 100}
split: {folds: 2}
trainer: {max_epochs: 1, check_val_every_n_epoch: 1}
models:
  xgboost: {boosting: {n_estimators: 5}}
analyses:
  chance: {refit: never}
  confounds: {class_path: eegdx.analyses.confounds.ConfoundTest, refit: never}
  attribution: {gradients: {epochs_per_subject: 1}, screening: [10]}
