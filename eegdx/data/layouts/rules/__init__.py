"""The rules that all layouts share: which conditions, visits and rows are used, and what their labels are."""
