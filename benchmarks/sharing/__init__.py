"""Days of a shared GPU cluster: `simulated` in virtual time, and `on_sandbox` live."""
