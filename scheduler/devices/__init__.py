"""Devices that the scheduler hands out itself: one Protocol, and a sub-package for each kind."""
