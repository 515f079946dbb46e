resource "google_pubsub_topic" "orders" {
  name = "orders"
}

resource "google_pubsub_subscription" "reader" {
  name                 = sensitive("hush-name")
  topic                = google_pubsub_topic.orders.id
  ack_deadline_seconds = sensitive(37)
}

resource "google_pubsub_subscription_iam_member" "reader" {
  subscription = google_pubsub_subscription.reader.id
  role         = "roles/pubsub.subscriber"
  member       = sensitive("user:hush-person@hush.example")
}
