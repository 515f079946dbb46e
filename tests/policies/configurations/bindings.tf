# tool: tofu

module "stream" {
  source = "./modules/stream"

}

resource "google_service_account" "cdc" {
  account_id = "orders-cdc"
}

resource "google_pubsub_topic_iam_binding" "cdc" {
  for_each = toset(["roles/pubsub.publisher", "roles/pubsub.viewer"])
  topic    = module.stream.topic
  role     = each.key
  members  = [google_service_account.cdc.member]
}
