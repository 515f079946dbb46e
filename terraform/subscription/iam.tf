# An account that is made again keeps its email and loses its grants. Only its unique id shows the change.
resource "terraform_data" "member" {
  for_each = setunion(var.consumers, var.editors)

  triggers_replace = lookup(var.account_ids, each.key, null)
}

resource "google_pubsub_subscription_iam_member" "subscriber" {
  for_each = var.consumers

  project      = var.project
  subscription = google_pubsub_subscription.default.id
  role         = "roles/pubsub.subscriber"
  member       = each.key

  lifecycle {
    replace_triggered_by = [terraform_data.member[each.key]]
  }
}

resource "google_pubsub_subscription_iam_member" "viewer" {
  for_each = var.consumers

  project      = var.project
  subscription = google_pubsub_subscription.default.id
  role         = "roles/pubsub.viewer"
  member       = each.key

  lifecycle {
    replace_triggered_by = [terraform_data.member[each.key]]
  }
}

resource "google_pubsub_subscription_iam_member" "editor" {
  for_each = var.editors

  project      = var.project
  subscription = google_pubsub_subscription.default.id
  role         = "roles/pubsub.editor"
  member       = each.key

  lifecycle {
    replace_triggered_by = [terraform_data.member[each.key]]
  }
}
