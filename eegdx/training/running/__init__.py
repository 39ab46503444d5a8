"""How a fit runs in a study: its Trainer, its checkpoints, averaged weights, and a process for each device."""
