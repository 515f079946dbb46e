module "stream" {
  source = "./modules/stream"
}

resource "google_project_iam_custom_role" "peek" {
  role_id     = "peek"
  title       = "Peek"
  permissions = ["pubsub.topics.get"]
}

data "google_service_account" "loader" {
  account_id = "loader-account"
  depends_on = [module.stream]
}

resource "google_pubsub_topic_iam_member" "publisher" {
  topic  = module.stream.topic
  role   = "roles/pubsub.publisher"
  member = data.google_service_account.loader.member
}

resource "google_project_iam_member" "peek" {
  project = var.project
  role    = google_project_iam_custom_role.peek.id
  member  = "serviceAccount:${data.google_service_account.loader.email}"
}

resource "google_iam_workload_identity_pool" "ci" {
  workload_identity_pool_id = "pipelines"
}

resource "google_pubsub_topic_iam_member" "ci" {
  topic  = module.stream.topic
  role   = "roles/pubsub.viewer"
  member = "principalSet://iam.googleapis.com/${google_iam_workload_identity_pool.ci.name}/*"
}
