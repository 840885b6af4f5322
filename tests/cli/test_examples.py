"""The examples as files. `tests/e2e/examples` applies them."""

import ast
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from pyroclast.api.documents import read_documents

EXAMPLES = Path(__file__).parents[2] / "examples"
FILES = sorted(EXAMPLES.glob("*.yaml"))


def commands(value):
    if isinstance(value, dict):
        yield from [value["command"]] if "command" in value else commands(list(value.values()))
    elif isinstance(value, list):
        for each in value:
            yield from commands(each)


def test_the_readme_lists_each_example():
    listed = re.findall(r"\]\(([\w-]+\.yaml)\)", (EXAMPLES / "README.md").read_text())
    assert sorted(listed) == [file.name for file in FILES]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_it_reads_as_pyyaml_reads_it_and_its_scripts_parse(file):
    documents = read_documents(file.read_bytes())
    assert documents == list(filter(None, yaml.safe_load_all(file.read_text())))
    for program, *_, script in (each for each in commands(documents) if len(each) == 3):
        if program == "python":
            ast.parse(script)
        elif program in ("sh", "bash"):
            subprocess.run([program, "-n", "-c", script], check=True)
            for inner in re.findall(r"python -c '(.*?)'|<<'END'(.*?)END", script, re.DOTALL):
                ast.parse("".join(inner))
