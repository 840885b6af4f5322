"""Responses as Go writes them."""

import msgspec
import pytest

from pyroclast.api.core import Node, NodeImage
from pyroclast.kube import nesting


def node(*images):
    return msgspec.json.encode({"spec": {"unschedulable": True}, "status": {"images": images}})


@pytest.mark.parametrize("form", [bytes, msgspec.Raw])
def test_a_node_with_an_untagged_image_is_read(form):
    read = nesting.decode(form(node({"names": None, "sizeBytes": 5}, {"names": ["a"]})), Node)

    assert read.spec.unschedulable
    assert read.status.images == [NodeImage(size_bytes=5), NodeImage(names=["a"])]


def test_a_wrong_value_after_a_null_is_still_named():
    with pytest.raises(msgspec.ValidationError, match=r"images\[1\]\.sizeBytes"):
        nesting.decode(node({"names": None}, {"sizeBytes": "big"}), Node)
