module "stream" {
  source = "./modules/stream"

}

resource "google_project_iam_custom_role" "peek" {
  project     = var.project
  role_id     = "peek"
  title       = "Peek"
  permissions = ["pubsub.topics.get"]
}

resource "google_pubsub_topic_iam_member" "publisher" {
  for_each = toset(["serviceAccount:loader@acme-apps.iam.gserviceaccount.com", "serviceAccount:service-42@gs-project-accounts.iam.gserviceaccount.com"])
  topic    = module.stream.topic
  role     = "roles/pubsub.publisher"
  member   = each.key
}

resource "google_pubsub_topic_iam_member" "peek" {
  topic  = module.stream.topic
  role   = "projects/${var.project}/roles/peek"
  member = "serviceAccount:loader@acme-apps.iam.gserviceaccount.com"
}

resource "google_project_iam_binding" "logs" {
  project = var.project
  role    = "roles/logging.viewer"
  members = ["serviceAccount:loader@acme-apps.iam.gserviceaccount.com"]
}

resource "google_service_account_key" "uploaded" {
  service_account_id = "loader@acme-apps.iam.gserviceaccount.com"
  public_key_data    = base64encode("a certificate")
}
