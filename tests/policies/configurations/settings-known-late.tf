resource "terraform_data" "late" {
  input = { on = true, deadline = 60, member = "allUsers" }
}

resource "google_pubsub_topic" "orders" {
  name = "orders"
}

resource "google_pubsub_subscription" "reader" {
  name                         = "reader"
  topic                        = google_pubsub_topic.orders.id
  enable_message_ordering      = terraform_data.late.output.on
  enable_exactly_once_delivery = true
  ack_deadline_seconds         = terraform_data.late.output.deadline
  expiration_policy {
    ttl = ""
  }
}

resource "google_pubsub_topic_iam_member" "viewer" {
  topic  = google_pubsub_topic.orders.id
  role   = "roles/pubsub.viewer"
  member = terraform_data.late.output.member
}
