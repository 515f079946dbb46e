data "google_project" "this" {}

resource "google_pubsub_topic" "orders" {
  name = "orders"
}

resource "google_pubsub_topic" "dead" {
  name = "dead"
}

module "guarded" {
  source            = "./modules/reader"
  name              = "guarded"
  topic             = google_pubsub_topic.orders.id
  dead_letter_topic = google_pubsub_topic.dead.id
}

module "dead" {
  source = "./modules/reader"
  name   = "dead-reader"
  topic  = google_pubsub_topic.dead.id
}

resource "google_pubsub_topic_iam_member" "agent" {
  topic  = google_pubsub_topic.dead.id
  role   = "roles/pubsub.publisher"
  member = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
}
