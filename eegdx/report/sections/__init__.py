"""The words and figures of the report, with a module for each topic."""
