"""A file is refused only where Volcano refuses it. Any other mistake costs only itself."""

import textwrap

import pytest

from scheduler.config.problems import Effect
from scheduler.config.review import review
from tests.scheduler.config.files import COPIED, GANG, REFUSED, TAKEN, fit, given
from tests.scheduler.world import World


@pytest.mark.parametrize(("text", "ignored", "meaning"), TAKEN.values(), ids=TAKEN)
def test_a_mistake_is_named_and_the_rest_is_used(text, ignored, meaning):
    reviewed = review(text)
    assert [(each.effect, each.name) for each in reviewed.problems] == [
        (Effect.IGNORED, name) for name in ignored
    ]
    assert review(meaning).problems == []
    assert reviewed.text == review(meaning).text


def test_each_mistake_of_a_file_has_its_own_line():
    text, ignored = COPIED
    found = [(each.line, each.name) for each in review(text).problems]
    assert found == list(enumerate(ignored, start=5))


@pytest.mark.parametrize("text", REFUSED.values(), ids=REFUSED)
def test_what_volcano_refuses_is_refused_whole(text):
    reviewed = review(text)
    assert (reviewed.text, [each.effect for each in reviewed.problems]) == ("", [Effect.REFUSED])


def test_deep_nesting_is_reported_and_crashes_nothing():
    chain = ", ".join(f"&a{depth + 1} [*a{depth}]" for depth in range(2000))
    by_alias = f"metrics: [&a0 [], {chain}]\n" + given("usage", "x: *a2000")
    for text in (f"{GANG}x: {'[' * 100_000}", by_alias):
        assert review(text).having(Effect.REFUSED, Effect.IGNORED)


def test_a_file_cut_from_a_config_map_may_keep_its_indentation():
    reviewed = review(textwrap.indent(GANG, "    "))
    assert (reviewed.text, reviewed.problems) == (review(GANG).text, [])


def test_the_fields_of_a_nested_argument_match_in_any_case():
    world = World(fit("resources: {cpu: {Type: MostAllocated}}"))
    world.nodes(2, cpu=4)
    world.pod("there", cpu=1, nodeName="node-1")
    world.job("new", cpu=1)
    assert world.run().bound("new") == {"new-0": "node-1"}


def test_consolidate_is_an_action_and_a_bad_argument_of_it_costs_only_itself():
    arguments = "{movesPerHour: -1, moveCooldown: 5m}"
    reviewed = review(
        "actions: allocate, consolidate\n"
        f"configurations:\n- {{name: consolidate, arguments: {arguments}}}"
    )
    assert [each.name for each in reviewed.problems] == ["consolidate/movesPerHour"]
    settings = World(reviewed.text).engine.profile.settings
    assert (settings.consolidate, settings.moves_per_hour, settings.move_cooldown) == (
        True,
        30,
        300,
    )
