"""One page for a reader, built from a study's plain files."""
