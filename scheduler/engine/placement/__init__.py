"""Filtering and scoring nodes, and placing pods on the best."""
