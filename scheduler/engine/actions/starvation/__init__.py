"""Preventing starvation: which of the groups that have waited long get a reservation, and when."""
