resource "terraform_data" "suffix" {}

resource "google_pubsub_topic" "orders" {
  name = "orders-${terraform_data.suffix.id}"
}

resource "google_pubsub_subscription" "reader" {
  name                         = "reader-${terraform_data.suffix.id}"
  topic                        = google_pubsub_topic.orders.name
  enable_message_ordering      = true
  enable_exactly_once_delivery = true
  ack_deadline_seconds         = 60
  expiration_policy {
    ttl = ""
  }
}

resource "google_service_account" "cdc" {
  account_id = "cdc-${substr(terraform_data.suffix.id, 0, 8)}"
}

resource "google_pubsub_topic_iam_member" "publisher" {
  topic  = google_pubsub_topic.orders.id
  role   = "roles/pubsub.publisher"
  member = google_service_account.cdc.member
}

resource "google_pubsub_topic_iam_member" "viewer" {
  topic  = google_pubsub_topic.orders.name
  role   = "roles/pubsub.viewer"
  member = "serviceAccount:${google_service_account.cdc.email}"
}
