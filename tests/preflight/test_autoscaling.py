"""What preflight says where there is a node autoscaler."""

from preflight.autoscaling import check
from preflight.survey import Survey


def test_it_points_to_the_page_and_says_which_autoscaler_would_not_be_found():
    places = [("NodePool", {}), ("ConfigMap", {"namespace": "kube-system"})]
    places.append(("ConfigMap", {"namespace": "tools"}))
    bodies = [{"kind": kind, "metadata": {"name": "a", **place}} for kind, place in places]
    messages = [each.message for each in check(Survey(autoscalers=bodies))]
    assert all(each.endswith("read docs/administrators/autoscaling.md") for each in messages)
    assert ["would not look" in each for each in messages] == [False, False, True]
