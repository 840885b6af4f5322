import json

from benchmarks import engine
from benchmarks.main import main


def test_a_small_run_places_everything_and_reclaims(capsys):
    assert main(["engine", "--nodes", "32", "--queues=8", "--runs=1", "--json"]) == 0
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert (result["nodes"], result["pods"]) == (32, 640)
    assert min(result["placement_us"], result["large_gang_ms"], result["reclaim_ms"]) > 0


def test_the_cards_of_a_node_with_no_cpu_left_are_filled_too():
    bench = engine._cluster(nodes=1, queues=1)
    engine._cost(bench, [bench.gang("greedy", 1, engine._template(128_000, 1024))])

    engine._fill_up(bench)

    assert bench.engine.cluster.cards.room[0].tolist() == [0] * 8
