"""`extends`, subfolders, and fleets in which one spec is bad."""

import random
from pathlib import Path

import pytest
import yaml

from provisioner import spec
from provisioner.errors import BadInput
from provisioner.formats import yamlfile
from provisioner.spec import inheritance, starter
from tests.support import ROOT

pytestmark = pytest.mark.fast

SHARED = """\
region: us-central1
labels: {team: shop}
tables: [public.orders, public.users]
subscriptions:
  reader: {retention: 2d, dead_letter: {}}
  audit: {}
alerts: {}
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        path = Path("migrations", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    write("_shop.yaml", SHARED)
    write("dev/shop.yaml", "extends: ../_shop.yaml\nproject: acme-dev\n")
    write("prod/shop.yaml", "extends: ../_shop.yaml\nproject: acme-prod\n")
    return write


def test_maps_merge_other_values_replace_and_null_removes(write):
    write(
        "dev/shop.yaml",
        """\
extends: ../_shop.yaml
project: acme-dev
labels: {stage: dev}
tables: public.orders
subscriptions:
  reader: {ack_deadline: 2m, dead_letter: null}
  audit: null
  never-there: ~
alerts: null
""",
    )
    migration = spec.load("dev/shop")
    (reader,) = migration.all_subscriptions
    assert (reader.name, reader.retention, reader.ack_deadline) == ("shop-reader.public.orders", 172800, 120)
    assert migration.labels == {"team": "shop", "stage": "dev", "migration": "shop"}
    assert migration.spec.alerts is None
    assert (migration.name, migration.title, migration.reference) == ("shop", "dev/shop", "dev/shop")
    assert migration.files == (Path("migrations/dev/shop.yaml"), Path("migrations/_shop.yaml"))


def test_a_key_with_nothing_after_it_removes_nothing(write):
    write("dev/shop.yaml", "extends: ../_shop.yaml\nproject: acme-dev\nsubscriptions:\n  reader:\n  more:\n")
    subscriptions = spec.load("dev/shop").spec.subscriptions
    assert list(subscriptions) == ["reader", "audit", "more"] and subscriptions["reader"].retention == 172800


def test_each_problem_names_the_file_and_line_where_its_value_was_written(write):
    write("_shop.yaml", SHARED.replace("2d", "40d") + "region: europe-west1\n")
    write("dev/shop.yaml", "extends: ../_shop.yaml\nproject: acme-dev\nsubscriptions:\n  reader: {ack_deadline: 1s}\n")
    with pytest.raises(BadInput) as refused:
        spec.load("dev/shop")
    first, second, third, _ = str(refused.value).splitlines()
    assert first.startswith("migrations/_shop.yaml:5: subscriptions.reader.retention: 40d")
    assert first.endswith("(Inherited by migrations/dev/shop.yaml.)")
    assert second.startswith('migrations/_shop.yaml:8: "region" is given twice')
    assert third.startswith("migrations/dev/shop.yaml:4: subscriptions.reader.ack_deadline: 1s")


def test_a_replaced_list_is_blamed_on_the_file_that_replaced_it(write):
    write("dev/shop.yaml", "extends: ../_shop.yaml\nproject: acme-dev\ntables: orders\n")
    with pytest.raises(BadInput, match=r"^migrations/dev/shop.yaml:3: tables\[0\]"):
        spec.load("dev/shop")


@pytest.mark.parametrize(
    ("shared", "said"),
    [
        ("extends: dev/shop.yaml", r"_shop.yaml:1: extends: .* circle: migrations/dev/shop.yaml -> migrations/_shop"),
        ("extends: _shop.yaml", "circle"),
        ("\nextends: _gone.yaml", r"_shop.yaml:2: extends: migrations/_gone.yaml: No such file"),
        ("extends: [a.yaml, b.yaml]", "the path of one file"),
        ("extends: dev", "Is a directory"),
        ("- a list", "holds no keys"),
    ],
)
def test_a_faulty_extends_is_refused(write, shared, said):
    write("_shop.yaml", shared)
    with pytest.raises(BadInput, match=said):
        spec.load("dev/shop")


def test_a_file_is_relative_to_where_it_was_named(write):
    write("order.avsc", (ROOT / "migrations" / "order.avsc").read_text())
    write(
        "_shop.yaml", "region: us-central1\ntopic: {schema: {type: avro, file: order.avsc}}\nworkload: {tables: a.csv}"
    )
    migration = spec.load("dev/shop")
    assert "record" in migration.schema.definition
    assert migration.spec.workload.tables == "../a.csv"


def titles(*names, every=False):
    return [migration.title for migration in spec.load_each(names, every).all_or_none()]


def test_all_and_a_folders_name_reach_subfolders(write):
    write("prod/eu/stock.yml", "project: acme-prod\nregion: europe-west1\n")
    write("_drafts/half.yaml", "project:")
    Path("migrations/prod/loop").symlink_to("..")
    assert titles(every=True) == ["dev/shop", "prod/eu/stock", "prod/shop"]
    Path("migrations/prod/loop").unlink()
    assert titles("prod") == titles("migrations/prod/") == ["prod/eu/stock", "prod/shop"]
    assert titles("dev/shop", "migrations/dev/shop.yaml", "dev") == ["dev/shop"]


@pytest.mark.parametrize(
    ("name", "said"),
    [("shop", 'Did you mean "dev/shop" or "prod/shop"'), ("migrations", "is a folder"), ("_shop.yaml", "shared")],
)
def test_a_name_that_is_not_one_spec_says_what_is(write, name, said):
    with pytest.raises(BadInput, match=said):
        spec.load(name)


def test_a_bad_spec_does_not_keep_the_others_from_loading(write):
    write("dev/bad.yaml", "project: acme-dev\nregion: [")
    write("staging/shop.yaml", "extends: ../_shop.yaml\nproject: acme-dev\n")
    loaded = spec.load_each([], every=True)
    assert [migration.title for migration in loaded.migrations] == ["prod/shop"]
    messages = {broken.title: broken.message for broken in loaded.broken}
    assert "not valid YAML" in messages.pop("dev/bad")
    assert messages.keys() == {"dev/shop", "staging/shop"} and "both claim" in messages["dev/shop"]


def test_the_shell_completes_names(write, cli):
    words = {"_PROVISIONER_COMPLETE": "bash_complete", "COMP_WORDS": "provisioner plan d", "COMP_CWORD": "2"}
    assert cli(env=words, code=0).stdout.split() == ["plain,dev/shop"]


def random_map(rng, depth=0):
    choices = [lambda: rng.choice("xyz"), lambda: None, lambda: [rng.choice("xyz")]]
    if depth < 3:
        choices += [lambda: random_map(rng, depth + 1)] * 2
    return {key: rng.choice(choices)() for key in rng.sample("abcd", rng.randint(1, 3))}


def merge_patch(target, patch):
    """This is the algorithm of RFC 7386, which `extends` follows."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        result[key] = merge_patch(result.get(key), value)
    return {key: value for key, value in result.items() if value is not None}


def test_random_files_merge_as_json_merge_patches_do(tmp_path):
    rng = random.Random(1)
    for _ in range(60):
        layers, expected = [], {}
        for number in range(3):
            data, path = random_map(rng), tmp_path / f"{number}.yaml"
            path.write_text(yaml.safe_dump(data))
            layers.insert(0, inheritance.Layer(path, yamlfile.read(path)))
            expected = merge_patch(expected, data)
        assert inheritance.merged(layers) == expected


def test_whatever_text_is_written_into_a_spec_reads_back_as_it_was(tmp_path):
    rng = random.Random(2)
    pieces = [*"a1 #:-\"'\\{}[],&*!|>%@`\n\t\x00\x85\u2028é😀~", "null", "off", "1.10", ": ", " #"]
    for _ in range(150):
        texts = ["".join(rng.choices(pieces, k=rng.randint(0, 4))) for _ in range(4)]
        data = {"a": texts[0], "b": {texts[1]: texts[2:], "empty": {}}, "list": [{"x": texts[3], "y": texts[0]}]}
        comments = {(): texts[0], ("b", "empty"): texts[1], ("list", 0): texts[2]}
        path = tmp_path / "written.yaml"
        path.write_text(starter.spec_text(data, comments), encoding="utf-8")
        assert yamlfile.read(path).data == data


def test_a_spec_that_would_be_invalid_is_not_written(write):
    with pytest.raises(BadInput, match="not written"):
        starter.write_spec("qa/shop", {"project": "acme-qa1", "region": "nowhere"}, {}, {"a.avsc": "{}"})
    assert not list(Path("migrations/qa").iterdir())
    path = starter.write_spec("qa/shop", {"project": "acme-qa1", "region": "us-east1"}, {("region",): "Why."})
    assert path.read_text() == "project: acme-qa1\n\n# Why.\nregion: us-east1\n"
