"""Questions asked of a trained study. Each gives tables and figures."""
