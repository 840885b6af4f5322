"""Typed objects, quantities and well-known names. Nothing here does I/O."""
