resource "google_pubsub_topic" "shard" {
  count = 3
  name  = "shard-${count.index}"
}

resource "google_pubsub_subscription" "shard" {
  count                        = 3
  name                         = "shard-${count.index}-reader"
  topic                        = google_pubsub_topic.shard[count.index].id
  enable_message_ordering      = true
  enable_exactly_once_delivery = true
  ack_deadline_seconds         = 60
  expiration_policy {
    ttl = ""
  }
}

resource "google_pubsub_subscription_iam_member" "subscriber" {
  count        = 3
  subscription = google_pubsub_subscription.shard[count.index].id
  role         = "roles/pubsub.subscriber"
  member       = "serviceAccount:loader@acme-apps.iam.gserviceaccount.com"
}

resource "google_pubsub_subscription_iam_member" "viewer" {
  count        = 2
  subscription = "shard-${count.index}-reader"
  role         = "roles/pubsub.viewer"
  member       = "serviceAccount:loader@acme-apps.iam.gserviceaccount.com"
}
