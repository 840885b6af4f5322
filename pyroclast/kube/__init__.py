"""Talking to the API server: clients, informers, work queues, events and leases."""
