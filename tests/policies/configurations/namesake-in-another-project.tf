resource "google_pubsub_topic" "orders" {
  name = "orders"
}

resource "google_pubsub_topic" "other" {
  name    = "orders"
  project = "acme-other"
}

resource "google_pubsub_subscription" "reader" {
  name                         = "reader"
  topic                        = google_pubsub_topic.orders.id
  enable_message_ordering      = true
  enable_exactly_once_delivery = true
  ack_deadline_seconds         = 60
  expiration_policy {
    ttl = ""
  }
}

resource "google_pubsub_topic_iam_member" "publisher" {
  topic  = "orders"
  role   = "roles/pubsub.publisher"
  member = "serviceAccount:loader@acme-apps.iam.gserviceaccount.com"
}

resource "google_pubsub_topic_iam_member" "viewer" {
  topic  = google_pubsub_topic.other.id
  role   = "roles/pubsub.viewer"
  member = "serviceAccount:loader@acme-apps.iam.gserviceaccount.com"
}
