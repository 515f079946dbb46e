resource "google_pubsub_topic" "orders" {
  name = "orders"
}

resource "google_pubsub_subscription" "legacy" {
  name  = "legacy"
  topic = google_pubsub_topic.orders.id
}

module "reader" {
  source = "./modules/reader"
  name   = "reader"
  topic  = google_pubsub_topic.orders.id
  roles  = var.changed ? ["roles/pubsub.subscriber"] : ["roles/pubsub.subscriber", "roles/pubsub.viewer"]
}
