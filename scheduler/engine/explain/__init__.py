"""Pending reasons: why a PodGroup waits, in words."""
