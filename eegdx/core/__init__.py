"""Plumbing that every layer shares: errors, safe writes, settings objects and progress."""
