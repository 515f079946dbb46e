module "stream" {
  source = "./modules/stream"

}

resource "google_pubsub_topic" "other" {
  name = "other"
}

resource "google_pubsub_topic_iam_binding" "open" {
  topic   = google_pubsub_topic.other.id
  role    = "roles/pubsub.viewer"
  members = ["allAuthenticatedUsers"]
}

data "google_iam_policy" "topic" {
  binding {
    role    = "roles/pubsub.viewer"
    members = ["allUsers"]
  }
}

resource "google_pubsub_topic_iam_policy" "open" {
  topic       = module.stream.topic
  policy_data = data.google_iam_policy.topic.policy_data
}
