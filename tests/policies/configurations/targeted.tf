# plan: -target=module.stream

module "stream" {
  source = "./modules/stream"

}

resource "google_pubsub_topic" "other" {
  name = "other"
}
