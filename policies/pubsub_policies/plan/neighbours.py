"""Finds the resources that stand next to a stream: those that publish to it, read from it, or only mention it."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..iam import service_agent
from ..model import UNKNOWN, Neighbour, Unknown
from .attributes import Attributes
from .changes import Step


class _Wiring(NamedTuple):
    noun: str
    # These steps lead to the attribute that names the topic.
    steps: tuple[Step, ...]
    # A sender publishes as the service agent in this domain. Without one, it needs no grant of ours.
    agent: str = ""


_READERS = {
    "google_eventarc_trigger": _Wiring("an Eventarc trigger", ("transport", 0, "pubsub", 0, "topic")),
    "google_cloudfunctions2_function": _Wiring("a function", ("event_trigger", 0, "pubsub_topic")),
    "google_cloudfunctions_function": _Wiring("a function", ("event_trigger", 0, "resource")),
    "google_cloudbuild_trigger": _Wiring("a Cloud Build trigger", ("pubsub_config", 0, "topic")),
}
_SINK = _Wiring("the log sink", ("destination",), "gcp-sa-logging")
_SENDERS = {
    "google_storage_notification": _Wiring("the bucket's notification", ("topic",), "gs-project-accounts"),
    "google_logging_project_sink": _SINK,
    "google_logging_folder_sink": _SINK,
    "google_logging_organization_sink": _SINK,
    "google_logging_billing_account_sink": _SINK,
    "google_secret_manager_secret": _Wiring("the secret's notification", ("topics", 0, "name"), "gcp-sa-secretmanager"),
    "google_monitoring_notification_channel": _Wiring(
        "the notification channel", ("labels", "topic"), "gcp-sa-monitoring-notification"
    ),
    # The default role of Cloud Scheduler's agent lets it publish.
    "google_cloud_scheduler_job": _Wiring("the scheduled job", ("pubsub_target", 0, "topic_name")),
}
_DATAFLOW_JOBS = ("google_dataflow_job", "google_dataflow_flex_template_job")
# These types only order Terraform's own work.
_PLUMBING = ("data.", "terraform_data", "null_resource", "time_", "random_")
_STREAM_BLOCKS = (
    "google_pubsub_topic.",
    "google_pubsub_subscription.",
    "data.google_pubsub_topic.",
    "data.google_pubsub_subscription.",
)
_MENTION = r'projects/[^/"]+/(topics|subscriptions)/|pubsub\.googleapis\.com/(topic|subscription)/'


def read_neighbours(resource: Attributes) -> list[Neighbour]:
    """What the resource does with each topic or subscription that it names."""
    type_ = resource.instance.type
    if type_ in _READERS and _is_triggered_by_pubsub(resource):
        return list(_readers(resource, _READERS[type_]))
    if type_ in _SENDERS:
        return list(_senders(resource, _SENDERS[type_]))
    if type_ in _DATAFLOW_JOBS:
        return list(_dataflow_inputs(resource))
    return []


def _is_triggered_by_pubsub(reader: Attributes) -> bool:
    """A function's trigger has the same attributes for every kind of event."""
    event_type = reader.known_text("event_trigger", 0, "event_type")
    return not event_type or "pubsub" in event_type


def _readers(reader: Attributes, wiring: _Wiring) -> Iterator[Neighbour]:
    # If the whole block is unknown, it was left out, and Google will make a topic of its own.
    if not isinstance(reader.values.get(wiring.steps[0]), list):
        return
    topic = _topic(reader, wiring.steps)
    if topic is not None:
        yield Neighbour(path=topic, noun=wiring.noun, reads=True, **reader.origin)


def _senders(sender: Attributes, wiring: _Wiring) -> Iterator[Neighbour]:
    if wiring is _SINK and not _is_sink_to_topic(sender):
        return
    places = [wiring.steps]
    if wiring.steps[0] == "topics":
        places = [("topics", position, "name") for position in range(len(sender.values.known.get("topics") or ()))]
    member = ""
    if wiring.agent:
        member = sender.known_text("writer_identity") or service_agent(wiring.agent)
    for steps in places:
        topic = _topic(sender, steps)
        if topic is not None:
            project = sender.known_text("project")
            yield Neighbour(
                path=topic,
                noun=wiring.noun,
                member=member,
                project=project,
                setting=str(steps[0]),
                arguments=sender.arguments,
                **sender.origin,
            )


def _is_sink_to_topic(sink: Attributes) -> bool:
    destination = sink.text("destination")
    if isinstance(destination, Unknown):
        return _refers_to_stream(sink)
    return destination.startswith("pubsub.googleapis.com/")


def _topic(neighbour: Attributes, steps: tuple[Step, ...]) -> str | Unknown | None:
    name = neighbour.text(*steps)
    if isinstance(name, Unknown):
        if steps[0] == "labels":
            # The configuration has one expression for a whole map.
            steps = steps[:1]
        return neighbour.resolve("topic", *steps)
    if not name:
        return None
    _, found, rest = name.partition("pubsub.googleapis.com/")
    if found:
        return rest
    return neighbour.reference("topic", *steps)


def _dataflow_inputs(job: Attributes) -> Iterator[Neighbour]:
    """Google's templates name their inputs in several ways, such as `inputSubscription` and `input_topic`."""
    if job.values.get("parameters") is UNKNOWN:
        # One unknown value hides the whole map, so the template's name has to say what the job reads.
        template = job.known_text("template_gcs_path") or job.known_text("container_spec_gcs_path")
        if "subscription" in template.lower():
            yield _dataflow_reader(job, job.resolve("subscription", "parameters"))
        return
    names = {*(job.values.known.get("parameters") or ())}
    if isinstance(job.values.unknown.get("parameters"), dict):
        names.update(job.values.unknown["parameters"])
    for name in sorted(names):
        if "subscription" in name.lower():
            kind = "subscription"
        elif "topic" in name.lower() and name.lower().startswith(("input", "read")):
            kind = "topic"
        else:
            continue
        path = job.text("parameters", name)
        if isinstance(path, Unknown):
            path = job.resolve(kind, "parameters")
        yield _dataflow_reader(job, path)


def _dataflow_reader(job: Attributes, path: str | Unknown) -> Neighbour:
    return Neighbour(path=path, noun="a Dataflow job", reads=True, is_dataflow=True, **job.origin)


def mentions_stream(resource: Attributes) -> bool:
    """Whether a resource of a type that no rule knows refers to a topic or subscription."""
    if resource.instance.type.startswith(_PLUMBING):
        return False
    return _refers_to_stream(resource) or bool(re.search(_MENTION, json.dumps(resource.values.known)))


def _refers_to_stream(resource: Attributes) -> bool:
    tracer = resource.index.tracer
    site = tracer.site(resource.instance)
    if site is None:
        return False
    for expression in _expressions_in(site.block.get("expressions")):
        for source in tracer.sources(expression, site):
            if source.block.startswith(_STREAM_BLOCKS):
                return True
    return False


def _expressions_in(body: Any) -> Iterator[dict[str, Any]]:
    """The expressions with references in a block, and in the blocks inside it."""
    if isinstance(body, list):
        for block in body:
            yield from _expressions_in(block)
    elif isinstance(body, dict) and "references" in body:
        yield body
    elif isinstance(body, dict) and "constant_value" not in body:
        yield from _expressions_in(list(body.values()))
