"""Settings: how they are read from configs, described, stored and trusted."""
