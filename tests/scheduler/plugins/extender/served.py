"""A world with an extender, which answers in virtual time."""

import json

from scheduler.config.flags import NO_FLAGS
from scheduler.engine.calls import Reply
from tests.scheduler.world import World, conf

FPGA = "example.com/fpga"
MANAGED = {"limits": {FPGA: 1}}
HANG = Reply(error="did not answer within 1 s", silent=True)


def configuration(verbs, url="http://127.0.0.1:1", actions="", **arguments):
    given = {"urlPrefix": url, **arguments, **{f"{verb}Verb": verb for verb in verbs}}
    entry = {"name": "extender", "arguments": {f"extender.{k}": v for k, v in given.items()}}
    return conf(entry, actions=actions, evictionDelay="1s")


class ServedWorld(World):
    def __init__(self, verbs, flags=NO_FLAGS, **arguments):
        """Each verb has a function from the request to the answer, or to a `Reply`."""
        self.verbs = verbs
        self.asked = []
        super().__init__(configuration(verbs, **arguments), flags=flags)

    def send(self, call):
        if call.body is None:
            reply = Reply(error="is not read whole here")
        else:
            verb, request = call.url.rpartition("/")[2], json.loads(call.body)
            self.asked.append((verb, request))
            reply = self.verbs[verb](request)
            reply = reply if isinstance(reply, Reply) else Reply(json.dumps(reply).encode())
        delay = call.timeout if reply.silent else 0.002
        self.later(delay, lambda engine=self.engine: engine.replied(call, reply, self.now))

    def requests(self, verb):
        return [request for each, request in self.asked if each == verb]


def agree(_):
    return {}


def refusing(*nodes, code=3):
    def predicate(request):
        return {"status": "no", "code": code} if request["node"]["Name"] in nodes else {}

    return predicate
