import asyncio

from prometheus_client import CollectorRegistry, Gauge, Histogram, generate_latest

from pyroclast.process.exposition import render


async def test_a_large_scrape_lets_other_work_run_and_is_of_one_moment():
    registry = CollectorRegistry()
    Gauge("empty", "No series.", ["pod"], registry=registry)
    Histogram("waits", "A histogram.", registry=registry).observe(1)
    many = Gauge("many", "Two\nlines.", ["pod"], registry=registry)
    for number in range(2200):
        many.labels(number).set(number)
    before, turns = generate_latest(registry), 0

    scrape = asyncio.create_task(render(registry))
    while not scrape.done():
        await asyncio.sleep(0)
        many.labels(2199).inc()
        turns += 1

    assert scrape.result() == before
    assert turns >= 5
