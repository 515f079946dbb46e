"""The audit log that the sandbox keeps of Pub/Sub."""

from tests.sandbox.project import DAY, STRANGER, refused


def listed(project, member=None, **request):
    return project.call("POST", "logging/v2/entries:list", {"resourceNames": [project.path], **request}, member)


def methods(project, **request):
    entries = listed(project, **request).get("entries", [])
    return [entry["protoPayload"]["methodName"].rpartition(".")[2] for entry in entries]


def test_changes_are_logged_with_their_caller_and_seeks_are_not(project):
    project.stream()
    project.seek(time="2020-01-01T00:00:00Z")
    with refused("PERMISSION_DENIED"):
        project.call("DELETE", project.subscription, member=STRANGER)
    assert methods(project) == ["CreateTopic", "CreateSubscription", "DeleteSubscription"]
    refusal = listed(project, orderBy="timestamp desc", pageSize=1)["entries"][0]["protoPayload"]
    assert refusal["resourceName"] == project.subscription
    assert refusal["authenticationInfo"]["principalEmail"] == "stranger@example.com"
    assert refusal["status"] == {"code": 7}


def test_a_filter_narrows_the_entries(project):
    project.stream()
    assert methods(project, filter='protoPayload.resourceName:("/topics/ord" OR "other")') == ["CreateTopic"]
    assert methods(project, filter='timestamp >= "2999-01-01T00:00:00Z"') == []
    with refused("UNIMPLEMENTED"):
        listed(project, filter="NOT severity=ERROR")


def test_reading_takes_a_role_and_entries_come_late_and_go_after_400_days(project):
    project.switch(log_delay=60)
    project.call("PUT", project.topic, {})
    assert methods(project) == []
    project.advance(61)
    with refused("PERMISSION_DENIED"):
        listed(project, STRANGER)
    project.grant(project.manager, "roles/logging.viewer", STRANGER)
    assert methods(project, member=STRANGER) == ["CreateTopic"]
    project.advance(400 * DAY)
    assert methods(project) == []
