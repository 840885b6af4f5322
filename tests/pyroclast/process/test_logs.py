"""Structured logs."""

import json
import logging

from pyroclast.process.logs import JsonFormatter


def test_an_entry_is_one_line_whatever_it_holds(caplog):
    forged = 'x\n{"level": "error"}\x1b[2J'
    try:
        raise ValueError(forged)
    except ValueError:
        logging.getLogger("here").exception("it failed", extra={"object": forged, "kinds": {1}})

    line = JsonFormatter().format(caplog.records[0])

    assert line.isprintable()
    entry = json.loads(line)
    assert (entry["level"], entry["message"], entry["object"]) == ("error", "it failed", forged)
    assert entry["traceback"].endswith(forged)
