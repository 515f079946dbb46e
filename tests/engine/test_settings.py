"""A setting that is left out of the spec, its API fields or the modules fails here.

So does a difference between the two renderings of a stream: calls of the modules, and plain resources.
"""

import copy
import json
import re
from collections import defaultdict
from functools import cache

import pytest

from provisioner import handover, spec
from provisioner.engine import alerts, render, toolchain
from provisioner.formats import yamlfile
from provisioner.handover.module import Module
from provisioner.spec import api_fields, sections
from provisioner.spec.grants import needed_grants
from provisioner.spec.resolve import resolve
from provisioner.spec.validation import sections_in
from tests.support import ROOT, Cli

pytestmark = pytest.mark.xdist_group("settings")

EVERYTHING = ROOT / "tests" / "engine" / "everything.yaml"

# The provider's own. Pub/Sub's API has no such fields.
TERRAFORM_ONLY = {"project", "deletion_policy", "id", "effective_labels", "terraform_labels"}
# What no spec can set, and why. A prefix stands for its whole block.
NOT_MANAGED = {
    "timeouts": "the provider's defaults are enough",
    "tags": "Pub/Sub never reports them, and a change would replace the resource",
    "message_transforms": "a transform rewrites or drops changes, so `verify` fails on any",
    "ingestion_data_source_settings": "the connector is a stream's only source, so `verify` fails on any",
    "retain_acked_messages": "left as it is found, because turning it off discards messages",
    "push_config.attributes": "left as it is found, because the provider never sends x-goog-version to a new one",
    "expiration_policy.ttl": "always empty, which means never",
    "cloud_storage_config.state": "output only",
    "cloud_storage_config.text_config": "text is what a subscription without avro_config writes",
}


def keys_of(section, prefix):
    for name, field in section.model_fields.items():
        inner = next(sections_in(field.annotation), None)
        place = (*prefix, field.alias or name)
        yield from keys_of(inner, place) if inner else [(place, field)]


def wanted(migration):
    """By path, as API fields."""
    topics = [api_fields.topic(migration, topic) for topic in migration.all_topics]
    subscriptions = [api_fields.subscription(migration, subscription) for subscription in migration.all_subscriptions]
    return dict(zip(render.addresses(migration).values(), topics + subscriptions, strict=True))


def effect(data):
    migration = resolve(EVERYTHING, sections.Spec.model_validate(data), "", None)
    return wanted(migration), needed_grants(migration, "agent"), list(alerts.policies(migration))


def without(data, place):
    data = inner = copy.deepcopy(data)
    for part in place[:-1]:
        inner = inner.get(part, {})
    inner.pop(place[-1], None)
    return data


@pytest.mark.fast
def test_every_key_changes_what_is_wanted_of_google():
    data = yamlfile.read(EVERYTHING).data
    keys = {place: [place] for place, field in keys_of(sections.TopicSection, ("topic",)) if not field.is_required()}
    for place, field in keys_of(sections.SubscriptionSection, ()):
        if not field.is_required() and place != ("tables",):
            keys[place] = [("subscriptions", key, *place) for key in data["subscriptions"]]
    # It rules out most other keys, so tests/spec/test_estate_keys.py covers it.
    del keys["topic", "existing"]
    whole = effect(data)
    idle = [key for key, places in keys.items() if all(effect(without(data, place)) == whole for place in places)]
    assert not idle, f"set these in {EVERYTHING.name}, and list them in spec/settings.py"


def leaves(value, prefix=""):
    """Dotted name to value, for whatever is set. The provider writes a block as a list of one."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        (value,) = value
    if isinstance(value, dict) and not prefix.endswith("labels."):
        return {name: leaf for key in value for name, leaf in leaves(value[key], f"{prefix}{key}.").items()}
    return {prefix[:-1]: value} if value else {}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the spec planned twice: in modules/ as calls of terraform/, and in plain/ as resources."""
    cli, migration = Cli(tmp_path_factory.mktemp("settings")), spec.load(str(EVERYTHING))
    render.write(cli.folder / "modules", render.files(migration, None))
    render.write(cli.folder / "plain", handover.importing_root(Module(migration), {}))
    steps = """
    for root in plain modules; do
      cd $root
      "$0" init; "$0" plan -no-color -out=plan >plan.txt; "$0" show -json plan >plan.json; "$0" graph >graph
      cd ..
    done
    "$0" -chdir=modules providers schema -json >schema.json
    """
    cli("sandbox", "exec", "--", "sh", "-ec", steps, toolchain.terraform(), code=0)
    return cli.folder


def changes(root):
    return {change["address"]: change for change in json.loads((root / "plan.json").read_text())["resource_changes"]}


def test_the_modules_plan_exactly_the_wanted_fields(folder):
    planned = changes(folder / "modules")
    for address, fields in wanted(spec.load(str(EVERYTHING))).items():
        change = planned[address]["change"]
        wants = leaves(fields | {"name": fields["name"].rpartition("/")[2]})
        has = {name: value for name, value in leaves(change["after"]).items() if name not in TERRAFORM_ONLY}
        # These are ids, which only the apply will tell.
        for name in ("topic", "schema_settings.schema"):
            assert (wants.pop(name, None) is None) != (name in leaves(change["after_unknown"]))
        assert has == wants, address


def described(entry):
    """A resource without its address. An unknown value is a parent's id, by which it follows that parent."""
    values = leaves(entry["change"]["after"]) | dict.fromkeys(leaves(entry["change"]["after_unknown"]), "unknown")
    # Only the modules mark an account as ours, and name a dead-letter topic before it exists.
    for name in ("display_name", "dead_letter_policy.dead_letter_topic"):
        values.pop(name, None)
    # The plain grant on an existing topic takes its project from the topic's path.
    if values.get("topic", "").endswith("/parking"):
        del values["project"]
    if entry["type"] == "google_service_account_iam_member" and "group:" in values["member"]:
        del values["service_account_id"]
    return json.dumps([entry["type"], values], sort_keys=True)


def made(root):
    """Each resource, with all that must exist before it."""
    blocks = defaultdict(list)
    for address, entry in changes(root).items():
        if entry["type"].startswith("google_pubsub") or entry["type"].endswith(("_iam_member", "_account")):
            blocks[address.partition("[")[0]].append(described(entry))
    edges = re.findall(r'"(\S+)" -> "(\S+)"', (root / "graph").read_text())

    @cache
    def earlier(block):
        direct = {other for dependent, other in edges if dependent == block}
        return direct.union(*map(earlier, direct))

    found = set()
    for block, resources in blocks.items():
        before = {resource for other in earlier(block) for resource in blocks.get(other, ())}
        for resource in resources:
            # The modules wait for the account wherever a member might be it.
            needed = {each for each in before if '"google_service_account"' not in each or "everything-cdc" in resource}
            found.add((resource, frozenset(needed)))
    return found


def test_plain_resources_are_what_the_modules_make_and_in_their_order(folder):
    modules = made(folder / "modules")
    assert made(folder / "plain") == modules
    (before,) = (
        before for resource, before in modules if "pubsub.publisher" in resource and "everything-cdc" in resource
    )
    assert sum('"google_pubsub_subscription"' in resource for resource in before) == 10


@pytest.mark.parametrize("root", ["modules", "plain"])
def test_each_grant_to_the_account_is_made_again_with_it(folder, root):
    source = "".join(path.read_text() for path in (folder / root).glob("**/*.tf"))
    bodies = dict(re.findall(r'(?ms)^resource ("\S+" "\S+") \{$(.*?)^\}', source))
    grants = [change for change in changes(folder / root).values() if change["type"].endswith("_iam_member")]
    grants = [planned for planned in grants if "everything-cdc" in planned["change"]["after"]["member"]]
    assert len({planned["type"] for planned in grants}) == 4
    for planned in grants:
        assert "replace_triggered_by" in bodies[f'"{planned["type"]}" "{planned["name"]}"'], planned["address"]


@pytest.mark.parametrize("root", ["modules", "plain"])
def test_a_plan_hides_a_push_endpoint(folder, root):
    text = (folder / root / "plan.txt").read_text()
    assert "push_config" in text and "SECRET" not in text


def attributes(block, prefix=""):
    yield from (prefix + name for name in block.get("attributes", ()))
    for name, inner in block.get("block_types", {}).items():
        yield from attributes(inner["block"], f"{prefix}{name}.")


def test_every_attribute_of_the_provider_is_managed_or_listed(folder):
    providers = json.loads((folder / "schema.json").read_text())["provider_schemas"]
    schemas = providers["registry.terraform.io/hashicorp/google"]["resource_schemas"]
    managed = {name for fields in wanted(spec.load(str(EVERYTHING))).values() for name in leaves(fields)}
    known = {
        name for kind in ("topic", "subscription") for name in attributes(schemas[f"google_pubsub_{kind}"]["block"])
    }
    listed = {prefix: {name for name in known if f"{name}.".startswith(f"{prefix}.")} for prefix in NOT_MANAGED}
    assert all(listed.values()), "the provider no longer has one that is listed"
    assert known - managed - TERRAFORM_ONLY == set().union(*listed.values())
