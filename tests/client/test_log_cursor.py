from hypothesis import given
from hypothesis import strategies as st

from pyroclast.client.log_cursor import Cursor


def line(tick, text):
    return f"2026-01-01T00:00:{tick // 3:02}.00000000{tick % 3}Z ".encode() + text


@given(st.lists(st.integers(0, 8), min_size=1).map(sorted), st.lists(st.integers(0, 400)))
def test_no_line_is_lost_or_doubled_wherever_the_stream_breaks(ticks, breaks):
    texts = [b"%d\r50%%\n" % at for at in range(len(ticks))]
    log, cursor, got = list(map(line, ticks, texts)), Cursor(keep_stamps=False), []
    for length in (*breaks, None):
        second = cursor.reopen().get("sinceTime", "")[:19].encode()
        served = b"".join(each for each in log if each >= second)[:length]
        for at in range(0, len(served), 7):
            got += cursor.take(served[at : at + 7])
    assert got + cursor.finish() == texts


def test_only_kubelets_own_stamp_is_taken_off_and_a_last_line_needs_no_end():
    cursor = Cursor(keep_stamps=False)
    assert cursor.take(line(0, b"\n") + line(1, line(2, b"mine"))) == [b"\n"]
    assert cursor.finish() == [line(2, b"mine")]
    assert Cursor(keep_stamps=True).take(line(0, b"a\n")) == [line(0, b"a\n")]
