"""Keeps the usage record. The controllers do so because nothing removes a finished Job, its
PodGroup or its pods on a timer while they are down."""
