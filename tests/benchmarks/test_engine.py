import json

from benchmarks.main import main


def test_a_small_run_places_everything_and_reclaims(capsys):
    assert main(["engine", "--nodes", "32", "--queues=8", "--runs=1", "--json"]) == 0
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert (result["nodes"], result["pods"]) == (32, 640)
    assert min(result["placement_us"], result["large_gang_ms"], result["reclaim_ms"]) > 0
