"""One real node, with Pyroclast running beside it from this checkout."""

import pytest

from sandbox import launch
from tests.frameworks.runner import Runner
from tests.node.steps import real_node


@pytest.fixture(scope="session")
def runner(tmp_path_factory):
    options = launch.Options(nodes=0, real_node=True)
    with real_node(tmp_path_factory.mktemp("node"), options) as installation:
        yield Runner(installation)
