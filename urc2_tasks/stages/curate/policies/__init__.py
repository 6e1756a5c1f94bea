"""How a curation routes, asks and decides: one file for each value of `routing.policy`."""

from urc2_tasks.core.workspace import Run
from urc2_tasks.registry import discover
from urc2_tasks.stages.curate.policies.base import Policy
from urc2_tasks.stages.curate.policies.target import ToTarget


def policy_of(run: Run) -> Policy:
    if (target := run.settings.review.target_error) and run.record.kind == "curate":
        return ToTarget(run, target)
    policies: dict[str, type[Policy]] = {one.name: one for one in discover(__name__, Policy)}
    return policies[run.settings.routing.policy](run)
