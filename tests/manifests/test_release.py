"""What a release is made from."""

import tomllib

import pytest

from manifests import FOLDER, release
from pyroclast import __version__
from tests.manifests.tools import by_name, images, rendered, run

ROOT = FOLDER.parent


def test_the_workflows_pass_actionlint():
    assert run("actionlint", *ROOT.glob(".github/workflows/*.yaml")) == ""


def test_the_installer_and_the_packaged_chart_name_the_published_image(tmp_path):
    release.write(f"v{__version__}", "registry.example", "team/batch", tmp_path)
    run("helm", "package", tmp_path / "chart", "--destination", tmp_path)

    installer = by_name((tmp_path / f"pyroclast-{__version__}.yaml").read_text())
    chart = rendered(chart=tmp_path / f"pyroclast-{__version__}.tgz")
    assert images(installer) == images(chart) == {f"registry.example/team/batch:{__version__}"}


@pytest.mark.parametrize(
    ("tag", "registry", "error"),
    [("v99", "registry.example", "the tag is v99"), (f"v{__version__}", "", "needs a registry")],
)
def test_a_release_that_would_mislead_is_refused(tmp_path, tag, registry, error):
    with pytest.raises(ValueError, match=error):
        release.write(tag, registry, "batch", tmp_path)


def test_the_build_context_has_every_package_of_the_wheel():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]

    assert {f"!{name}" for name in packages} <= set((ROOT / ".dockerignore").read_text().split())
