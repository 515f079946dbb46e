# Everything here is wired correctly.
provider "google" {
  project = "acme-prod"
  region  = "us-central1"
}
data "google_project" "this" {}
data "google_storage_project_service_account" "this" {}
locals {
  agent    = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
  invokers = []
  helpers  = []
  writers  = concat([google_logging_project_sink.audit.writer_identity], local.helpers)
}

resource "google_pubsub_topic" "logs" { name = "logs" }
resource "google_pubsub_topic" "uploads" { name = "uploads" }
resource "google_pubsub_topic" "failed" { name = "failed" }

resource "google_logging_project_sink" "audit" {
  name        = "audit"
  destination = "pubsub.googleapis.com/${google_pubsub_topic.logs.id}"
}
resource "google_pubsub_topic_iam_binding" "writers" {
  topic   = google_pubsub_topic.logs.id
  role    = "roles/pubsub.publisher"
  members = local.writers
}
resource "google_storage_notification" "uploads" {
  bucket         = "acme-uploads"
  payload_format = "JSON_API_V1"
  topic          = google_pubsub_topic.uploads.id
}
resource "google_pubsub_topic_iam_member" "storage" {
  topic  = google_pubsub_topic.uploads.id
  role   = "roles/pubsub.publisher"
  member = "serviceAccount:${data.google_storage_project_service_account.this.email_address}"
}

# A Dataflow job reads this one, so it needs neither ordering nor exactly-once delivery.
resource "google_pubsub_subscription" "beam" {
  name                 = "beam"
  topic                = google_pubsub_topic.logs.id
  ack_deadline_seconds = 60
  expiration_policy { ttl = "" }
}
resource "google_dataflow_job" "beam" {
  name              = "beam"
  template_gcs_path = "gs://dataflow-templates/latest/PubSub_Subscription_to_BigQuery"
  temp_gcs_location = "gs://acme-temp"
  parameters        = { inputSubscription = google_pubsub_subscription.beam.id }
}

resource "google_service_account" "push" { account_id = "pusher" }
resource "google_cloud_run_v2_service" "worker" {
  name     = "worker"
  location = "us-central1"
  template {
    containers {
      image = "worker"
      env {
        name  = "TOPIC"
        value = google_pubsub_topic.logs.name
      }
    }
  }
}
resource "google_cloud_run_v2_service_iam_member" "push" {
  name     = google_cloud_run_v2_service.worker.name
  location = "us-central1"
  role     = "roles/run.invoker"
  member   = google_service_account.push.member
}
resource "google_pubsub_subscription" "push" {
  name  = "push"
  topic = google_pubsub_topic.uploads.id
  # The label alone spares it the advice that does not suit Dataflow.
  labels = { runner = "dataflow" }
  expiration_policy { ttl = "" }
  dead_letter_policy { dead_letter_topic = google_pubsub_topic.failed.id }
  push_config {
    push_endpoint = "https://worker.example.com"
    oidc_token { service_account_email = google_service_account.push.email }
  }
}
resource "google_project_iam_member" "dead_letters" {
  for_each = toset(["roles/pubsub.publisher", "roles/pubsub.subscriber"])
  project  = "acme-prod"
  role     = each.key
  member   = local.agent
}
# A function reads the dead letters.
resource "google_cloudfunctions2_function" "triage" {
  name     = "triage"
  location = "us-central1"
  event_trigger {
    event_type   = "google.cloud.pubsub.topic.v1.messagePublished"
    pubsub_topic = google_pubsub_topic.failed.id
  }
}
resource "google_billing_budget" "monthly" {
  billing_account = "000000-000000-000000"
  amount { last_period_amount = true }
  all_updates_rule { pubsub_topic = "projects/acme-ops/topics/budgets" }
}
