"""Results as plain data: what the assessment gives, a folder stores, and the report puts into words."""
