"""The scheduler: an engine without I/O, its plugins and card ledger, and a shell around them."""
