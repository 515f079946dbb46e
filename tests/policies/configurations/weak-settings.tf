variable "deadline" {
  default = null
}

resource "google_pubsub_topic" "orders" {
  name = "orders"
}

resource "google_pubsub_subscription" "brief" {
  name                       = "brief"
  topic                      = google_pubsub_topic.orders.id
  enable_message_ordering    = true
  ack_deadline_seconds       = var.deadline
  message_retention_duration = "3600s"
  expiration_policy {
    ttl = "172800s"
  }
}

resource "google_pubsub_subscription" "implied" {
  name                         = "implied"
  topic                        = google_pubsub_topic.orders.id
  enable_message_ordering      = true
  enable_exactly_once_delivery = true
  expiration_policy {
    ttl = ""
  }
}
