from ..context import Context
from ..model import Schema, Unknown
from ..rule import Verdict, not_known, rule


@rule(
    "schema-revision",
    "CKV_CDC_25",
    setting="definition",
    on="google_pubsub_schema",
    over=lambda context: (schema for schema in context.estate.schemas if schema.touched),
    fix="Correct the definition. For a change that breaks readers, add a schema under a new name.",
    spec_fix="Correct the definition. For a change that breaks readers, set a new `topic.schema.name`.",
    plan_only=True,
)
def schema_revision(schema: Schema, context: Context) -> Verdict | None:
    """A schema's definition is not valid, or its revision is not compatible with the definition before it.

    Google refuses it, and the apply stops halfway. Checkov alone cannot compare definitions, so there any revision is
    unknown.
    """
    if schema.before is None:
        return _judge_new(schema, context)
    return _judge_revision(schema, schema.before, context)


def _judge_new(schema: Schema, context: Context) -> Verdict | None:
    find_problem = context.options.revision_problem
    if find_problem is None or isinstance(schema.definition, Unknown) or isinstance(schema.type, Unknown):
        return None
    problem = find_problem(schema.type, "", schema.definition)
    if problem:
        return Verdict("fail", f"Google will refuse the definition: {problem}")
    return Verdict("pass", "the definition is valid")


def _judge_revision(schema: Schema, before: Schema, context: Context) -> Verdict | None:
    if isinstance(schema.type, str) and schema.type != before.type:
        return Verdict("fail", f"Google will refuse to turn a schema of type {before.type} into {schema.type}")
    if before.definition == schema.definition:
        return None
    if isinstance(schema.definition, Unknown) or isinstance(schema.type, Unknown):
        return not_known("the revised definition")
    find_problem = context.options.revision_problem
    if find_problem is None:
        fix = "Run `provisioner check`, which compares them."
        return Verdict("unknown", "the old and new definitions were not compared", fix)
    problem = find_problem(schema.type, str(before.definition), schema.definition)
    if problem:
        return Verdict("fail", f"Google will refuse the revision: {problem}")
    return Verdict("pass", "the revision is compatible")
