"""Reservations: nodes, devices and quota that are kept free for one gang."""
