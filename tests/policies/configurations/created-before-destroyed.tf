# tool: tofu

resource "google_pubsub_topic" "orders" {
  name = "orders"
}

resource "google_pubsub_subscription" "reader" {
  name                         = var.changed ? "second" : "first"
  topic                        = google_pubsub_topic.orders.id
  enable_message_ordering      = true
  enable_exactly_once_delivery = true
  ack_deadline_seconds         = 60
  expiration_policy {
    ttl = ""
  }
  lifecycle {
    create_before_destroy = true
  }
}
