"""From cached epochs to batches: reading, augmenting, and the data module that serves them."""
