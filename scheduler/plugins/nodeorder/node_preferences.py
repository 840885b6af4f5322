"""The scores that depend only on Node objects: preferred node affinity, soft taints and images."""

from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from pyroclast.api.core import Node
from pyroclast.api.pod import PodSpec, PreferredNodeTerm
from scheduler.arrays import Mask, Scores
from scheduler.config.arguments import Arguments
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.nodes import NodeMemo
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodInfo

_NEGLIGIBLE_IMAGE = 23 * 2**20
_LARGE_IMAGE = 1000 * 2**20


class _Columns(NamedTuple):
    as_of: tuple[int, int]
    relative: list[tuple[float, Scores]]
    """Pairs of a weight and node values. The feasible node with the highest value gets it all."""
    images: Scores | None


def _affinity_weight(terms: list[PreferredNodeTerm], node: Node) -> int:
    meta = node.metadata
    return sum(term.weight for term in terms if term.preference.matches(meta.name, meta.labels))


def _soft_taints(spec: PodSpec, node: Node) -> int:
    soft = (taint for taint in node.spec.taints if taint.effect == "PreferNoSchedule")
    return sum(not taint.tolerated_by(spec.tolerations) for taint in soft)


def _image_sizes(node: Node) -> dict[str, int]:
    return {name: image.size_bytes for image in node.status.images for name in image.names}


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


class NodePreferences:
    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        self._nodes = cluster.nodes
        self._affinity = arguments.number("nodeaffinity.weight", 2)
        self._taints = arguments.number("tainttoleration.weight", 3)
        self._locality = arguments.number("imagelocality.weight", 1)
        self._memo = NodeMemo(cluster.nodes, np.float64)
        self._images = NodeMemo(cluster.nodes, object)
        self._of_shape: WeakKeyDictionary[Shape, _Columns] = WeakKeyDictionary()

    def score_pod(self, member: PodInfo, feasible: Mask) -> Scores | None:
        as_of = self._nodes.described, self._nodes.size
        columns = self._of_shape.get(member.shape)
        if columns is None or columns.as_of != as_of:
            shape = member.shape
            columns = _Columns(as_of, self._relative(shape), self._image_scores(shape.spec))
            self._of_shape[shape] = columns
        scores = columns.images
        for weight, values in columns.relative:
            if (highest := (values * feasible).max()) > 0:
                more = values * (100 * weight / highest)
                scores = more if scores is None else scores + more
        return scores

    def _relative(self, shape: Shape) -> list[tuple[float, Scores]]:
        spec, columns = shape.spec, []
        if spec.affinity and (affinity := spec.affinity.node_affinity) and affinity.preferred:
            matched_weight = partial(_affinity_weight, affinity.preferred)
            columns.append(
                (
                    self._affinity,
                    self._memo.column((_affinity_weight, shape.constraints), matched_weight),
                )
            )
        if self._memo.column("soft taints", partial(_soft_taints, PodSpec())).any():
            key = _soft_taints, shape.constraints
            columns.append((-self._taints, self._memo.column(key, partial(_soft_taints, spec))))
        return [(weight, values) for weight, values in columns if weight and values.any()]

    def _image_scores(self, spec: PodSpec) -> Scores | None:
        """Scale an image by the share of nodes that have it, so pods do not pile onto one."""
        if not self._locality or not self._memo.column("images", self._image_count).any():
            return None
        images = [_tagged(each.image) for each in (*spec.init_containers, *spec.containers)]
        present = np.zeros(self._nodes.size)
        for image in images:
            sizes = self._memo.column(("image", image), partial(self._image_size, image))
            present += sizes * (np.count_nonzero(sizes) / len(self._nodes.rows))
        if not (present > _NEGLIGIBLE_IMAGE).any():
            return None
        span = (_NEGLIGIBLE_IMAGE, _LARGE_IMAGE * len(images))
        scores: Scores = np.interp(present, span, (0, 100 * self._locality))
        return scores

    def _image_count(self, node: Node) -> int:
        return len(node.status.images)

    def _image_size(self, image: str, node: Node) -> int:
        sizes: dict[str, int] = self._images.column(None, _image_sizes)[self._nodes.rows[node.key]]
        return sizes.get(image, 0)
