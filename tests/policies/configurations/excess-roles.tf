module "stream" {
  source = "./modules/stream"

}

resource "google_pubsub_topic_iam_member" "editor" {
  topic  = module.stream.topic
  role   = "roles/pubsub.editor"
  member = "serviceAccount:loader@acme-apps.iam.gserviceaccount.com"
}

resource "google_pubsub_subscription_iam_member" "editor" {
  subscription = module.stream.subscription
  role         = "roles/pubsub.editor"
  member       = "serviceAccount:loader@acme-apps.iam.gserviceaccount.com"
}

resource "google_pubsub_topic_iam_member" "people" {
  topic  = module.stream.topic
  role   = "roles/pubsub.admin"
  member = "group:ops@example.com"
}

resource "google_folder_iam_member" "admin" {
  folder = "folders/42"
  role   = "roles/pubsub.admin"
  member = "serviceAccount:loader@acme-apps.iam.gserviceaccount.com"
}
