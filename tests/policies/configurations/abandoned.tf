resource "google_pubsub_topic" "orders" {
  name = "orders"
}

resource "google_pubsub_subscription" "reader" {
  for_each                     = toset(var.changed ? ["kept"] : ["kept", "left"])
  name                         = each.key
  topic                        = google_pubsub_topic.orders.id
  deletion_policy              = "ABANDON"
  enable_message_ordering      = true
  enable_exactly_once_delivery = true
  ack_deadline_seconds         = 60
  expiration_policy {
    ttl = ""
  }
}
