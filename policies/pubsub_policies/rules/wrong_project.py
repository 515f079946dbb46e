from ..context import Context
from ..model import Link
from ..rule import Verdict, rule
from ._terraform import reference_by_id


@rule(
    "wrong-project",
    "CKV_CDC_26",
    on="google_pubsub_*",
    over=lambda context: (link for link in context.estate.links if link.target != link.parent.path),
    fix="Refer to it by .id, which holds its project.",
    plan_only=True,
)
def wrong_project(link: Link, context: Context) -> Verdict:
    """A subscription or grant refers to a topic, a subscription or its data source by `.name` from another project.

    The short name is looked up in its own project, so the apply fails or finds a namesake. It warns where the name is
    written out, since that namesake may be what was meant.
    """
    message = f"its {link.setting} is looked up as {link.target}, but the one in this plan is {link.parent.path}"
    verdict = Verdict("fail", message, reference_by_id(link, context), setting=link.setting)
    if not link.traced:
        return verdict._replace(status="warn")
    return verdict
