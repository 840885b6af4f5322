"""The data that each page shows."""
