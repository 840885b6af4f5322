"""Command: a one-off action on a Job or a Queue, deleted once it is carried out."""

from typing import Annotated

from pyroclast.api.meta import Object, OwnerReference, Resource, doc

OPEN_QUEUE = "OpenQueue"
CLOSE_QUEUE = "CloseQueue"


class Command(Object):
    """An action for the controllers to take on a Job or a Queue."""

    action: Annotated[str, doc("A Job action such as AbortJob, or OpenQueue or CloseQueue.")] = ""
    target: Annotated[OwnerReference | None, doc("The object to act on.")] = None
    reason: Annotated[str, doc("Why, as one word.")] = ""
    message: Annotated[str, doc("Why, in plain words.")] = ""


COMMANDS = Resource("bus.volcano.sh/v1alpha1", "Command", "commands", Command)
