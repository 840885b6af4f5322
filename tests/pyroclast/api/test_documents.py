import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pyroclast.api.documents import DocumentError, read_documents

CLEAN = "kind: Job\nmetadata:\n  name: café\nscript: |\n  one\n  two\n"
JOB = {"kind": "Job", "metadata": {"name": "café"}, "script": "one\ntwo\n"}
AS_JSON = json.dumps(JOB, indent="\t", ensure_ascii=False)

SAVED = {
    "text": CLEAN,
    "utf-8": CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "bom in text": "\ufeff" + CLEAN,
    "powershell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a bom": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "ctrl-z": CLEAN + "\x1a",
    "empty documents": f"---\n# nothing\n---\n{CLEAN}...\n---\nnull\n---\n{{}}\n",
    "directive": f"%YAML 1.1\n---\n{CLEAN}",
    "json": AS_JSON,
    "json in utf-16": AS_JSON.encode("utf-16"),
    "json with a comment": json.dumps(JOB) + " # made by a script",
    "json array": f"[{AS_JSON}]",
    "list": yaml.safe_dump({"kind": "List", "items": [JOB]}),
    "typed list": json.dumps({"kind": "JobList", "items": [JOB]}),
}


@pytest.mark.parametrize("source", SAVED.values(), ids=SAVED)
def test_a_file_reads_the_same_however_it_was_saved(source):
    assert read_documents(source) == [JOB]


@pytest.mark.parametrize(
    "source",
    [f"{CLEAN}---\n{CLEAN}", AS_JSON * 2, f"\ufeff---\n{CLEAN}" * 2, f"{AS_JSON}\n---\n{CLEAN}"],
    ids=["yaml", "jq", "joined files with boms", "json then yaml"],
)
def test_several_documents(source):
    assert read_documents(source) == [JOB, JOB]


@pytest.mark.parametrize("source", [b"", "\n", "# only this", "---\n---\n", "kind: List\nitems:"])
def test_nothing(source):
    assert read_documents(source) == []


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("2026-01-02", "2026-01-02"),
        ("2026-01-02T03:04:05Z", "2026-01-02T03:04:05Z"),
        ("12:30", "12:30"),
        ("=", "="),
        ("a --- b", "a --- b"),
        ("123e456", "123e456"),
        (".inf", ".inf"),
        ("9" * 5000, "9" * 5000),
        ("089", "089"),
        ("0644", 0o644),
        ("0o644", 0o644),
        ("0x1F", 31),
        ("-1_000", -1000),
        ("0.5", 0.5),
        ("yes", True),
        ("Off", False),
        ("~", None),
        ("'1'", "1"),
        ("!!str 1", "1"),
        ("!!int '1'", 1),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_scalars(typed, value):
    (document,) = read_documents(f"key: {typed}")
    assert (document["key"], type(document["key"])) == (value, type(value))


def test_keys_stay_as_typed():
    assert read_documents("on: 1\n8080: 2\n1.10: 3") == [{"on": 1, "8080": 2, "1.10": 3}]


def test_own_keys_beat_merged_ones_and_the_first_merge_beats_the_next():
    (document,) = read_documents("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}")
    assert document["c"] == {"x": 3, "y": 1, "z": 2}


def test_an_alias_is_a_copy():
    (document,) = read_documents("a: &a {list: [1]}\nb: *a")
    document["a"]["list"].append(2)
    assert document["b"] == {"list": [1]}


def bomb(seed, levels):
    lines = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(levels))
    return "\n".join([f"a0: &a0 {seed}", *lines])


REFUSED = {
    "duplicate key": ("a: 1\nb: 2\na: 3", "line 3: the key 'a' appears twice"),
    "duplicate json key": ('{"a": 1, "a": 2}', "the key 'a' appears twice"),
    "alias bomb": (bomb("x", 12), "aliases expand to too much"),
    "long text bomb": (bomb("x" * 100_000, 4), "aliases expand to too much"),
    "alias loop": ("a: &a [*a]", r"line 1: \*a names no anchor"),
    "deep yaml": ("a: " + "[" * 100_000, "line 1: .*nest"),
    "deep json": ('{"a":' * 100_000, "nested more than 100 deep"),
    "tab": ("a:\n\tb: 1", "line 2: indent with spaces"),
    "no-break space": ("a:\n\u00a0\u00a0b: 1", "line 2: indent with plain spaces"),
    "no-break space after a key": ("a:\u00a01\nb: 2", "line 1: put a plain space"),
    "fence": ("```yaml\na: 1\n```", "line 1: remove the Markdown fence"),
    "slashes": ('// note\n{\n"a": 1}', "line 1: a comment starts with #"),
    "open quote": ("a: 1\nb: 'x\nc: 2\n", "starts on line 2"),
    "broken json": ('{\n"a": 1\n"b": 2}', "line 3: invalid JSON"),
    "latin-1": ("a: 1\nb: café".encode("latin-1"), "line 2: this is not UTF-8"),
    "control character": ("a: é\nb: \x07", r"line 2: the control character U\+0007"),
    "half a surrogate": ('{"a": "\\ud800"}', "not valid Unicode"),
    "nan": ('{"a": NaN}', "not a number"),
    "python tag": ("a: !!python/name:len x", "line 1: cannot read a value tagged"),
    "placeholder": ("a: {{ name }}", "placeholder"),
    "bad merge": ("<<: 1", "merges only mappings"),
    "prose": ("a: 1\n---\njust words", "document 2: expected `key: value` pairs"),
}


@pytest.mark.parametrize(("source", "message"), REFUSED.values(), ids=REFUSED)
def test_refusals_name_the_cause(source, message):
    with pytest.raises(DocumentError, match=message):
        read_documents(source)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.text("ab01_x.:-[]{},&*!<|>'\"#%? \n\t") | st.binary())
def test_any_input_gives_json_data_or_a_document_error(source):
    try:
        documents = read_documents(source)
    except DocumentError as error:
        documents = [{"error": str(error)}]
    assert json.loads(json.dumps(documents, allow_nan=False)) == documents
