"""Each kind of layout, which lists a cohort's files and rows, and which kind a path is in."""
