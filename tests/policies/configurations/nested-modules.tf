module "stream" {
  source   = "./modules/stream"
  for_each = toset(["orders", "users"])
  name     = each.key
}

resource "google_pubsub_topic_iam_member" "publisher" {
  for_each = toset(["orders", "users"])
  topic    = module.stream[each.key].topic
  role     = "roles/pubsub.publisher"
  member   = "serviceAccount:loader@acme-apps.iam.gserviceaccount.com"
}

resource "google_pubsub_topic_iam_member" "viewer" {
  for_each = module.stream
  topic    = each.value.topic
  role     = "roles/pubsub.viewer"
  member   = "serviceAccount:loader@acme-apps.iam.gserviceaccount.com"
}
