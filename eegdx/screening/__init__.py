"""Whether a recording can be judged: how it looks, and how like the training recordings it is."""
