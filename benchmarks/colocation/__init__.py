"""The colocation agent on a real node: what it does for a service, and what it costs."""
