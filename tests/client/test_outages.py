from pyroclast.client.outages import Outages
from pyroclast.kube.errors import ApiError, UnreachableError

FORBIDDEN = ApiError(403, "Forbidden", "no", {})


def test_a_refusal_is_excused_only_after_an_outage():
    outages = Outages(print)
    assert not outages.explain(FORBIDDEN)
    assert outages.explain(ApiError(503, "ServiceUnavailable", "starting", {}))
    assert outages.explain(FORBIDDEN)


def test_each_outage_gives_one_warning():
    warnings = []
    outages = Outages(warnings.append)
    outages.report(UnreachableError("first"))
    outages.report(UnreachableError("again"))
    outages.end()
    outages.report(UnreachableError("second"))
    assert warnings == ["first; still trying", "second; still trying"]
