"""Counts the failures of Jobs by node and by GPU, and quarantines hardware that looks faulty."""
