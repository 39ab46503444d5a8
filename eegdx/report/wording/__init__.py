"""Words for grades, names and codes. They decide nothing."""
