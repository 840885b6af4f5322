"""The `pyroclast` and `vcctl` commands. Each command imports what it runs only when it runs."""
