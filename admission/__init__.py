"""The admission webhook: defaults and validation for every kind, a module per resource."""
