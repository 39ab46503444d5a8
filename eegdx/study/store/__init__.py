"""A study's folder, its manifest, and its migrations."""
