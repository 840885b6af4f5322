from pyroclast.process.options import ProcessOptions
from pyroclast.process.runtime import Runtime, first_cause


def test_the_cause_is_found_inside_nested_task_groups():
    cause = OSError("address in use")
    assert first_cause(ExceptionGroup("outer", [ExceptionGroup("inner", [cause])])) is cause


def test_a_worker_can_hold_readiness_back():
    runtime, built = Runtime(None, "test", ProcessOptions()), []
    runtime.ready_when(lambda: bool(built))
    assert not runtime.ready()
    built.append("engine")
    assert runtime.ready()
