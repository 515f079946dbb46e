resource "google_pubsub_topic" "orders" {
  name                       = "orders"
  message_retention_duration = var.changed ? null : "86400s"
}

resource "google_pubsub_subscription" "shorter" {
  name                         = "shorter"
  topic                        = google_pubsub_topic.orders.id
  message_retention_duration   = var.changed ? "86400s" : "604800s"
  enable_message_ordering      = true
  enable_exactly_once_delivery = true
  ack_deadline_seconds         = 60
  expiration_policy {
    ttl = ""
  }
}

resource "google_pubsub_subscription" "longer" {
  name                         = "longer"
  topic                        = google_pubsub_topic.orders.id
  message_retention_duration   = var.changed ? "604800s" : "86400s"
  enable_message_ordering      = true
  enable_exactly_once_delivery = true
  ack_deadline_seconds         = 60
  expiration_policy {
    ttl = ""
  }
}
