data "google_project" "this" {}

variable "readers" {
  default = {
    billing = { topic = "orders" }
    search  = { topic = "users" }
  }
}

resource "google_pubsub_topic" "all" {
  for_each = toset(["orders", "users", "billing-dead", "search-dead"])
  name     = each.key
}

resource "google_pubsub_subscription" "reader" {
  for_each                     = var.readers
  name                         = each.key
  topic                        = google_pubsub_topic.all[each.value.topic].id
  enable_message_ordering      = true
  enable_exactly_once_delivery = true
  ack_deadline_seconds         = 60
  expiration_policy {
    ttl = ""
  }
  dead_letter_policy {
    dead_letter_topic = google_pubsub_topic.all["${each.key}-dead"].id
  }
}

resource "google_pubsub_subscription" "dead" {
  for_each             = var.readers
  name                 = "${each.key}-dead-reader"
  topic                = google_pubsub_topic.all["${each.key}-dead"].id
  ack_deadline_seconds = 60
  expiration_policy {
    ttl = ""
  }
}

resource "google_pubsub_topic_iam_member" "agent" {
  for_each = var.readers
  topic    = google_pubsub_topic.all["${each.key}-dead"].name
  role     = "roles/pubsub.publisher"
  member   = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
}

resource "google_pubsub_subscription_iam_member" "agent" {
  for_each     = google_pubsub_subscription.reader
  subscription = each.value.id
  role         = "roles/pubsub.subscriber"
  member       = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
}
