"""A reader for each format. `formats` chooses among them."""
