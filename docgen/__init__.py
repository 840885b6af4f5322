"""Generates the manual's reference pages from the code. It is not part of the wheel."""
