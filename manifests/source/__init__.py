"""The installed objects, as plain data."""
