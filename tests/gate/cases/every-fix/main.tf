# Each resource has a fault for which a rule prints Terraform or an exact edit.
provider "google" { project = "acme-prod" }
resource "google_service_account" "app" { account_id = "shop-app" }
resource "google_pubsub_topic" "jobs" {
  name         = "jobs"
  kms_key_name = "projects/acme-keys/locations/us/keyRings/streams/cryptoKeys/jobs"
}
resource "google_pubsub_topic" "failed" { name = "failed" }
resource "google_pubsub_topic" "regional" {
  for_each = toset(["eu", "us"])
  name     = "regional-${each.key}"
}
resource "google_pubsub_topic" "parked" {
  for_each = toset(["eu", "us"])
  name     = "parked-${each.key}"
}

# Each instance has a dead-letter topic of its own.
resource "google_pubsub_subscription" "regional" {
  for_each = toset(["eu", "us"])
  name     = "regional-${each.key}"
  topic    = google_pubsub_topic.regional[each.key].name
  expiration_policy { ttl = "2678400s" }
  dead_letter_policy { dead_letter_topic = google_pubsub_topic.parked[each.key].id }
}

# Two of the three instances share one.
resource "google_pubsub_subscription" "shard" {
  count = 3
  name  = "shard-${count.index}"
  topic = google_pubsub_topic.jobs.id
  dynamic "dead_letter_policy" {
    for_each = count.index == 1 ? [] : [1]
    content { dead_letter_topic = google_pubsub_topic.failed.id }
  }
}

resource "google_pubsub_subscription_iam_member" "reads" {
  for_each     = google_pubsub_subscription.regional
  subscription = each.value.name
  role         = "roles/pubsub.subscriber"
  member       = google_service_account.app.member
}
resource "google_pubsub_topic_iam_member" "writes" {
  for_each = { app = "roles/pubsub.publisher", team = "roles/pubsub.viewer" }
  topic    = google_pubsub_topic.jobs.id
  role     = each.value
  member   = each.key == "app" ? "serviceAccount:writer@acme-apps.iam.gserviceaccount.com" : "group:team@example.com"
}
# This has the name that the fix for the block above would like.
resource "google_pubsub_topic_iam_member" "writes_viewer" {
  topic  = google_pubsub_topic.failed.id
  role   = "roles/pubsub.Viewer"
  member = "group:team@example.com"
}
resource "google_project_iam_member" "deploys" {
  project = "acme-prod"
  role    = "roles/pubsub.admin"
  member  = "serviceAccount:deployer@acme-ops.iam.gserviceaccount.com"
}

resource "google_storage_bucket" "archive" {
  name     = "acme-archive"
  location = "US"
}
resource "google_pubsub_subscription" "archive" {
  name  = "archive"
  topic = google_pubsub_topic.jobs.id
  cloud_storage_config { bucket = google_storage_bucket.archive.name }
}
resource "google_pubsub_subscription" "warehouse" {
  for_each = toset(["eu", "us"])
  name     = "warehouse-${each.key}"
  topic    = "regional-${each.key}"
  bigquery_config {
    table                 = "acme-prod.raw.${each.key}"
    service_account_email = "loader@acme-apps.iam.gserviceaccount.com"
  }
}

resource "google_storage_notification" "uploads" {
  bucket         = "acme-uploads"
  payload_format = "JSON_API_V1"
  topic          = google_pubsub_topic.jobs.id
}
resource "google_logging_project_sink" "audit" {
  name        = "audit"
  destination = "pubsub.googleapis.com/${google_pubsub_topic.jobs.id}"
}
resource "google_secret_manager_secret" "password" {
  secret_id = "password"
  replication {
    auto {}
  }
  topics { name = google_pubsub_topic.jobs.id }
}

# The same code serves both calls, of which only one has dead letters.
module "billing" {
  source       = "./worker"
  name         = "billing"
  topic        = google_pubsub_topic.jobs.id
  dead_letters = true
}
module "search" {
  source       = "./worker"
  name         = "search"
  topic        = google_pubsub_topic.jobs.id
  dead_letters = false
}
module "teams" {
  for_each     = toset(["red", "blue"])
  source       = "./worker"
  name         = "team-${each.key}"
  topic        = google_pubsub_topic.jobs.id
  dead_letters = true
}
