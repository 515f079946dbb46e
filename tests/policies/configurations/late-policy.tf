module "stream" {
  source = "./modules/stream"
}

data "google_iam_policy" "topic" {
  binding {
    role    = "roles/pubsub.publisher"
    members = ["user:a@example.com"]
  }
  binding {
    role    = "roles/pubsub.viewer"
    members = ["user:b@example.com"]
  }
  depends_on = [module.stream]
}

resource "google_pubsub_topic_iam_policy" "all" {
  topic       = module.stream.topic
  policy_data = data.google_iam_policy.topic.policy_data
}
