"""`hcclrank`: annotates each pod with its rank for Ascend's collective library."""

from controllers.job.draft import Draft
from controllers.job.plugins.base import Plugin
from pyroclast.api.job_plugins import HcclRankArguments

_RANK_INDEX = "hccl/rankIndex"


class HcclRank(Plugin[HcclRankArguments]):
    def shape(self, draft: Draft) -> None:
        annotations = draft.metadata["annotations"]
        if not annotations.get(_RANK_INDEX) and (rank := self._rank(draft)):
            annotations[_RANK_INDEX] = rank

    def _rank(self, draft: Draft) -> str:
        variables = (each for container in draft.containers for each in container.get("env", ()))
        given = next((each.get("value") for each in variables if each.get("name") == "RANK"), None)
        if given:
            return str(given)
        task, ordinal = draft.slot
        if task == self.arguments.master:
            return str(ordinal)
        if task == self.arguments.worker:
            return str(self.replicas(self.arguments.master) + ordinal)
        return ""
