"""A study's folder, its manifest, and the migrations of older formats."""
