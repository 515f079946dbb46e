locals {
  topic = google_pubsub_topic.orders.id
  grants = {
    for pair in setproduct(["billing", "billing-eu"], ["subscriber", "viewer"]) :
    "${pair[0]}/${pair[1]}" => { reader = pair[0], role = "roles/pubsub.${pair[1]}" }
  }
}

resource "google_pubsub_topic" "orders" {
  name = "orders"
}

resource "google_pubsub_subscription" "reader" {
  for_each                     = toset(["billing", "billing-eu"])
  name                         = each.key
  topic                        = local.topic
  enable_message_ordering      = true
  enable_exactly_once_delivery = true
  ack_deadline_seconds         = 60
  expiration_policy {
    ttl = ""
  }
}

resource "google_pubsub_subscription_iam_member" "reader" {
  for_each     = local.grants
  subscription = google_pubsub_subscription.reader[each.value.reader].id
  role         = each.value.role
  member       = "serviceAccount:loader@acme-apps.iam.gserviceaccount.com"
}
