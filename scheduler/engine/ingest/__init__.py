"""Event handlers: Kubernetes objects come in, the state is updated, and typed events go out."""
