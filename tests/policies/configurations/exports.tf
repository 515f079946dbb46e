resource "google_pubsub_topic" "orders" {
  name = "orders"
}

resource "google_pubsub_subscription" "hook" {
  name                    = "hook"
  topic                   = google_pubsub_topic.orders.id
  enable_message_ordering = true
  expiration_policy {
    ttl = ""
  }
  push_config {
    push_endpoint = "https://example.com/changes"
  }
}

resource "google_pubsub_subscription" "table" {
  name                    = "table"
  topic                   = google_pubsub_topic.orders.id
  enable_message_ordering = true
  expiration_policy {
    ttl = ""
  }
  bigquery_config {
    table = "acme.cdc.orders"
  }
}

resource "google_pubsub_subscription" "bucket" {
  name                    = "bucket"
  topic                   = google_pubsub_topic.orders.id
  enable_message_ordering = true
  expiration_policy {
    ttl = ""
  }
  enable_exactly_once_delivery = true
  cloud_storage_config {
    bucket = "acme-archive"
  }
}
