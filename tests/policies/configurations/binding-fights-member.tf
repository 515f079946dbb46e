module "stream" {
  source = "./modules/stream"

}

resource "google_pubsub_subscription_iam_binding" "viewers" {
  subscription = module.stream.subscription
  role         = "roles/pubsub.viewer"
  members      = ["group:ops@example.com"]
}
