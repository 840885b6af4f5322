"""GPU cards: what pods ask of them, how device plugins speak of them, and who holds what."""
