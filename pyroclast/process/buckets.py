"""Histogram buckets like Volcano's, so that quantiles and heat maps look the same."""


def exponential(least: float, most: float, count: int) -> list[float]:
    """`count` bounds from `least` to `most`, each the same multiple of the one before."""
    growth: float = (most / least) ** (1 / (count - 1))
    return [least * growth**step for step in range(count)]
