"""SchedulerEndpoint: where the leading scheduler listens, and the way to ask it a question.

A user asks with a dry-run patch that puts a question in the status. The API server authenticates
the user and calls the webhook, which passes the question on and adds the answer to the response.
So nothing is stored, and the user needs no route to the scheduler's pod.
"""

from typing import Annotated

import msgspec

from pyroclast.api.meta import AGE, Column, Model, Object, Resource, doc

ANSWER_PATH = "/answer"
"""Where the scheduler takes a question, as the body of a POST."""


class EndpointSpec(Model):
    address: Annotated[str, doc("The leading scheduler's host and port.")] = ""
    lease: Annotated[str, doc("Its Lease, as namespace/name. Empty without leader election.")] = ""


class EndpointStatus(Model):
    question: Annotated[str, doc("A question, as JSON. It is sent only in a dry run.")] = ""
    answer: Annotated[str, doc("The answer, as JSON, in the response to that dry run.")] = ""


class SchedulerEndpoint(Object):
    """Where the scheduler of this name answers `pyroclast why`. The scheduler makes it."""

    spec: Annotated[EndpointSpec, doc("Written by the scheduler.")] = msgspec.field(
        default_factory=EndpointSpec
    )
    status: Annotated[EndpointStatus, doc("Always empty when stored.")] = msgspec.field(
        default_factory=EndpointStatus
    )


SCHEDULER_ENDPOINTS = Resource(
    "pyroclast.io/v1alpha1",
    "SchedulerEndpoint",
    "schedulerendpoints",
    SchedulerEndpoint,
    namespaced=False,
    columns=(Column("ADDRESS", "string", ".spec.address"), AGE),
    status_subresource=True,
)
