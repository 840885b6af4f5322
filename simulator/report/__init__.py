"""Measuring a simulation as it runs, and showing its results."""
