"""Dynamic resource allocation (DRA): devices that pods ask for through ResourceClaims."""
