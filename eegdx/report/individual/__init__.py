"""Pages about one person or one recording, which are private."""
