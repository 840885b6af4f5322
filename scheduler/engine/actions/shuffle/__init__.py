"""The action shuffle: it moves or evicts the running pods that plugins name, where it may."""
