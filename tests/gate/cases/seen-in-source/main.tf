provider "google" {
  project = "acme-source"
}

# Apply nothing. Each of these faults shows in the source files as well as in the plan.
data "google_project" "this" {}
resource "google_service_account" "reader" { account_id = "orders-reader" }
resource "google_service_account_key" "reader" { service_account_id = google_service_account.reader.name }
resource "google_pubsub_topic" "orders" { name = "orders" }
resource "google_pubsub_topic" "dead" { name = "orders-dead" }
resource "google_pubsub_subscription" "reader" {
  name  = "orders-reader"
  topic = google_pubsub_topic.orders.id
  dead_letter_policy { dead_letter_topic = google_pubsub_topic.dead.id }
}
resource "google_pubsub_topic_iam_member" "agent" {
  topic  = google_pubsub_topic.dead.id
  role   = "roles/pubsub.publisher"
  member = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
}
resource "google_pubsub_subscription_iam_member" "reader" {
  subscription = google_pubsub_subscription.reader.id
  role         = "roles/pubsub.subscriber"
  member       = "serviceAccount:${google_service_account.reader.email}"
}
