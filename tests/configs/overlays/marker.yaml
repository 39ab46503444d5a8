workers: 1
cleaning: {min_epochs: 4}
