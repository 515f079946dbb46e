"""One rule to a file. A name and a checkov id are permanent: to withdraw a rule, list it in `catalogue.RETIRED`."""

from .access_removed import access_removed
from .ack_deadline import ack_deadline
from .authoritative_iam import authoritative_iam
from .backlog_loss import backlog_loss
from .dead_letter_grants import dead_letter_grants
from .dead_letter_order import dead_letter_order
from .dead_letter_reader import dead_letter_reader
from .deleted_dependency import deleted_dependency
from .dependency_loss import dependency_loss
from .exactly_once import exactly_once
from .exactly_once_needs_pull import exactly_once_needs_pull
from .excess_role import excess_role
from .expiry import expiry
from .export_grant import export_grant
from .fragile_reference import fragile_reference
from .grant_loss import grant_loss
from .invalid_setting import invalid_setting
from .key_grant import key_grant
from .key_in_state import key_in_state
from .message_transform import message_transform
from .ordering import ordering
from .project_wide_role import project_wide_role
from .public_access import public_access
from .publisher_needs_viewer import publisher_needs_viewer
from .retention import retention
from .schema_revision import schema_revision
from .sender_grant import sender_grant
from .subscriber_needs_viewer import subscriber_needs_viewer
from .token_grant import token_grant
from .topic_loss import topic_loss
from .topic_without_subscription import topic_without_subscription
from .wrong_identity import wrong_identity
from .wrong_project import wrong_project

RULES = (
    ordering,
    exactly_once,
    exactly_once_needs_pull,
    ack_deadline,
    retention,
    expiry,
    topic_without_subscription,
    dead_letter_grants,
    dead_letter_reader,
    dead_letter_order,
    publisher_needs_viewer,
    subscriber_needs_viewer,
    public_access,
    project_wide_role,
    excess_role,
    authoritative_iam,
    key_in_state,
    backlog_loss,
    topic_loss,
    grant_loss,
    access_removed,
    dependency_loss,
    deleted_dependency,
    invalid_setting,
    schema_revision,
    wrong_project,
    fragile_reference,
    export_grant,
    key_grant,
    message_transform,
    wrong_identity,
    sender_grant,
    token_grant,
)
