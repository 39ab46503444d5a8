workers: 1
cleaning: {min_epochs: 3}
split: {folds: 2}
