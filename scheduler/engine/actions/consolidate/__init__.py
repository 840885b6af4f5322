"""The action `consolidate`: moving a few pods so that a waiting gang fits."""
