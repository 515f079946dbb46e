resource "google_storage_bucket" "logs" {
  name     = "acme-logs"
  location = "US"
}

resource "google_project_iam_binding" "viewers" {
  project = var.project
  role    = "roles/viewer"
  members = ["group:ops@example.com"]
}
