# plan: -replace=google_service_account.cdc

module "stream" {
  source = "./modules/stream"

}

resource "google_service_account" "cdc" {
  account_id  = "orders-cdc"
  description = var.changed ? "new" : "old"
}

resource "google_pubsub_topic_iam_member" "viewer" {
  topic  = module.stream.topic
  role   = "roles/pubsub.viewer"
  member = google_service_account.cdc.member
}
