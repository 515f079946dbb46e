"""Finds who holds a role on which of a project's topics, subscriptions and service accounts."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from provisioner.cloud import errors
from provisioner.cloud.project import Project
from provisioner.concurrency import Once
from provisioner.stream.throwaway import is_throwaway
from provisioner.verify.read import gather, to_model
from provisioner.verify.read.to_model import Place

# Each policy takes one call, of the 6,000 a minute that a project may make.
MOST_POLICIES = 1000


@dataclass
class Survey:
    # This gives the places where a member holds a role, by the member's name in lower case.
    places: dict[str, list[Place]] = field(default_factory=dict)
    # This gives the `migration` label of each topic and subscription that has one, by path.
    owners: dict[str, str] = field(default_factory=dict)
    # The survey is incomplete if a read failed, and empty if the project is too large.
    failure: Exception | None = None
    too_large: bool = False


def take(project: Project, own: Collection[str], whole_run: Once) -> Survey:
    """A survey costs a call for every resource, so `whole_run` keeps it across applies."""
    others = 0
    for read_list in (project.topics, project.subscriptions, project.accounts):
        with suppress(*errors.UNREADABLE):
            others += sum(name not in own for name in read_list())
    if others > MOST_POLICIES:
        return Survey(too_large=True)

    def survey_now() -> Survey:
        return project.once("survey", lambda: _survey(project))

    earlier = whole_run.get((project.cloud.target.name, project.id, "survey"), survey_now)
    if earlier.failure:
        return survey_now()
    return earlier


def _survey(project: Project) -> Survey:
    survey = Survey()
    places: list[Place] = []
    try:
        for path, resource in project.topics_and_subscriptions().items():
            if not is_throwaway(resource):
                places.append(to_model.place_of(path))
            if "migration" in resource.labels:
                survey.owners[path] = resource.labels["migration"]
    except errors.UNREADABLE as error:
        survey.failure = error
    try:
        places.extend(("account", email) for email in project.accounts())
    except errors.UNREADABLE as error:
        survey.failure = survey.failure or error

    held_on: dict[str, list[Place]] = defaultdict(list)
    for place, policy in gather.policies(project, places).items():
        for member in {str(grant.member).lower() for grant in to_model.grants({place: policy})}:
            held_on[member].append(place)
    survey.places = dict(held_on)
    survey.failure = survey.failure or gather.first_policy_failure(project, places)
    return survey
