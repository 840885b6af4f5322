"""Submits the Job that the options of `run` describe."""

import functools
from typing import TYPE_CHECKING

from pyroclast.api.meta import Json
from pyroclast.client import gpu_claims
from pyroclast.client.errors import InvalidError
from pyroclast.client.gpu_pools import find_pools
from pyroclast.client.handle import JobHandle
from pyroclast.client.options import RunOptions, mounts
from pyroclast.client.spec import in_terms_of_options, job_manifest
from pyroclast.client.spec_lookups import check_priority, check_volumes
from pyroclast.client.spec_namespace import conform, read_rules
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import AlreadyExistsError, UnreachableError

if TYPE_CHECKING:
    from pyroclast.client.client import Client

_NAMES_TRIED = 3


def submit(
    client: "Client",
    api: BlockingClient,
    options: RunOptions,
    *,
    interactive: bool = False,
    dry_run: bool = False,
) -> JobHandle:
    """A generated name that is taken is generated again."""
    pools = functools.cache(lambda: find_pools(api, client.namespace))
    rules = functools.cache(lambda: read_rules(api, client.namespace))
    tried = 0
    while True:
        needed: list[Json] = []
        manifest = job_manifest(
            options, client.namespace, pools, interactive=interactive, needs=needed.append
        )
        conform(manifest, rules())
        check_volumes(api, client.namespace, mounts(options.volumes))
        check_priority(api, manifest)
        for template in needed:
            gpu_claims.ensure(api, client.namespace, template, dry_run=dry_run)
        tried += 1
        try:
            return client.submit(manifest, dry_run=dry_run)
        except InvalidError as error:
            raise in_terms_of_options(error) from None
        except UnreachableError as error:
            name = manifest["metadata"]["name"]
            raise UnreachableError(f"{error}; check whether Job {name} was stored") from error
        except AlreadyExistsError:
            if options.name is not None or tried == _NAMES_TRIED:
                raise
