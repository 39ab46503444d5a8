"""What a notebook holds in memory, DataFrames and MNE's `Raw`, as the files that a study reads."""
