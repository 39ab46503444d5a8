"""Review by eye: the sheet that a person fills in, and what it does to a cohort."""
