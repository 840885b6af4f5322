"""The facts that each page shows, as plain data."""
