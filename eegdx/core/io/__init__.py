"""Atomic writes, the ledger, the cache and CSV files."""
