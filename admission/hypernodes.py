"""The hook for HyperNodes."""

from admission.problems import Problem, Problems, dns_subdomain, label_problems, one_of, under
from admission.review import Context, Request, Verdict
from pyroclast.api import limits
from pyroclast.api.hypernode import HyperNode, Member
from pyroclast.api.membership import SelectorError, compile_pattern
from pyroclast.api.meta import LabelSelector

_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


def validate(request: Request, context: Context) -> Verdict:
    if request.keeps("spec"):
        return Verdict()
    return Verdict(list(under("spec.members", member_problems(request.new(HyperNode)))))


def member_problems(hypernode: HyperNode) -> Problems:
    members = hypernode.spec.members
    patterns = sum(member.selector.regex_match is not None for member in members)
    if not members:
        yield Problem("", "needs at least one member")
    elif len(members) > limits.MAX_HYPERNODE_MEMBERS:
        yield Problem("", f"has {len(members)}; the limit is {limits.MAX_HYPERNODE_MEMBERS}")
    elif patterns > limits.MAX_HYPERNODE_PATTERNS:
        yield Problem("", f"has {patterns} patterns; the limit is {limits.MAX_HYPERNODE_PATTERNS}")
    else:
        for index, member in enumerate(members):
            yield from under(f"[{index}].selector", _selector(member, hypernode.metadata.name))


def _selector(member: Member, own_name: str) -> Problems:
    selector = member.selector
    exact, regex, labels = selector.exact_match, selector.regex_match, selector.label_match
    if sum(way is not None for way in (exact, regex, labels)) != 1:
        yield Problem("", "needs exactly one of exactMatch, regexMatch and labelMatch")
    if exact:
        yield from dns_subdomain("exactMatch.name", exact.name)
        if member.type == "HyperNode" and exact.name == own_name:
            yield Problem("exactMatch.name", "a HyperNode cannot contain itself")
    if regex:
        yield from under("regexMatch.pattern", _pattern(regex.pattern))
    if labels:
        yield from under("labelMatch", _labels(labels))


def _pattern(pattern: str) -> Problems:
    try:
        compile_pattern(pattern)
    except SelectorError as error:
        yield Problem("", str(error))


def _labels(selector: LabelSelector) -> Problems:
    yield from label_problems("matchLabels", selector.match_labels)
    for index, test in enumerate(selector.match_expressions):
        here = f"matchExpressions[{index}]"
        yield from one_of(f"{here}.operator", test.operator, "operator", _OPERATORS)
        if test.operator in _OPERATORS and bool(test.values) != test.operator.endswith("In"):
            yield Problem(f"{here}.values", "must be set for In and NotIn, and only for them")
