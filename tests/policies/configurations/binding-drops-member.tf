module "stream" {
  source = "./modules/stream"

}

resource "google_pubsub_topic_iam_binding" "viewers" {
  topic   = module.stream.topic
  role    = "roles/pubsub.viewer"
  members = concat(["group:ops@example.com"], var.changed ? [] : ["group:data@example.com"])
}
