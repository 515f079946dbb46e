# Pub/Sub forwards, pushes and exports as its own service agent. Each grant is on the one resource that needs it.

# Without both of these the apply succeeds, and nothing ever reaches the dead-letter topic.
resource "google_pubsub_topic_iam_member" "agent" {
  count = var.dead_letter == null ? 0 : 1

  project = split("/", var.dead_letter.topic)[1]
  topic   = var.dead_letter_topic_id
  role    = "roles/pubsub.publisher"
  member  = var.service_agent
}

resource "google_pubsub_subscription_iam_member" "agent" {
  count = var.dead_letter == null ? 0 : 1

  project      = var.project
  subscription = google_pubsub_subscription.default.id
  role         = "roles/pubsub.subscriber"
  member       = var.service_agent
}

resource "terraform_data" "push_account" {
  count = var.push == null ? 0 : 1

  triggers_replace = lookup(var.account_ids, "serviceAccount:${var.push.service_account}", null)
}

resource "google_service_account_iam_member" "agent" {
  count = var.push == null ? 0 : 1

  service_account_id = "projects/-/serviceAccounts/${var.push.service_account}"
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = var.service_agent

  lifecycle {
    replace_triggered_by = [terraform_data.push_account[count.index]]
  }
}

resource "google_bigquery_table_iam_member" "agent" {
  count = var.bigquery == null ? 0 : 1

  project    = split(".", var.bigquery.table)[0]
  dataset_id = split(".", var.bigquery.table)[1]
  table_id   = split(".", var.bigquery.table)[2]
  role       = "roles/bigquery.dataEditor"
  member     = var.service_agent
}

resource "google_storage_bucket_iam_member" "agent" {
  for_each = toset(var.cloud_storage == null ? [] : ["roles/storage.objectCreator", "roles/storage.legacyBucketReader"])

  bucket = var.cloud_storage.bucket
  role   = each.key
  member = var.service_agent
}
