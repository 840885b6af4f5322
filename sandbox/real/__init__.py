"""A node that runs real containers, in namespaces of its own with no link out."""
