"""Training without labels, and starting a network from stored weights."""
