"""From predictions, labels and covariates to results. `fit` and `evaluate` share it."""
