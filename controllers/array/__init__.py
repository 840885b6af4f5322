"""Runs arrays: makes a Job for each trial that may run, and records how it ended."""
