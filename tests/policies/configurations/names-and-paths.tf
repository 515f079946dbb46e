# tool: tofu

resource "google_pubsub_topic" "orders" {
  name = "orders"
}

resource "google_pubsub_subscription" "reader" {
  name                         = "reader"
  topic                        = "orders"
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
  topic  = "projects/${var.project}/topics/orders"
  role   = "roles/pubsub.viewer"
  member = "serviceAccount:loader@acme-apps.iam.gserviceaccount.com"
}

resource "google_pubsub_subscription_iam_member" "subscriber" {
  subscription = google_pubsub_subscription.reader.name
  role         = "roles/pubsub.subscriber"
  member       = "serviceAccount:loader@acme-apps.iam.gserviceaccount.com"
}

resource "google_pubsub_subscription_iam_member" "viewer" {
  subscription = google_pubsub_subscription.reader.id
  role         = "roles/pubsub.viewer"
  member       = "serviceAccount:loader@acme-apps.iam.gserviceaccount.com"
}
