# A topic, with its schema, its key's grant and the grants of its publishers and subscribers.

resource "google_pubsub_schema" "default" {
  count = var.schema == null ? 0 : 1

  project    = var.project
  name       = var.schema.name
  type       = var.schema.type == "avro" ? "AVRO" : "PROTOCOL_BUFFER"
  definition = var.schema.definition

  # A topic whose schema is deleted refuses every publish, so the topic must move on first.
  lifecycle {
    create_before_destroy = true
  }
}

resource "google_kms_crypto_key_iam_member" "agent" {
  count = var.kms_key == null ? 0 : 1

  crypto_key_id = var.kms_key
  role          = "roles/cloudkms.cryptoKeyEncrypterDecrypter"
  member        = var.service_agent
}

resource "google_pubsub_topic" "default" {
  #checkov:skip=CKV_GCP_83:Google encrypts every message at rest. A customer key is a choice, made with kms_key.
  project                    = var.project
  name                       = var.name
  labels                     = var.labels
  kms_key_name               = var.kms_key
  message_retention_duration = var.retention_seconds == null ? null : "${var.retention_seconds}s"
  deletion_policy            = var.deletion_policy

  dynamic "message_storage_policy" {
    for_each = var.storage_regions == null ? [] : [var.storage_regions]
    content {
      allowed_persistence_regions = message_storage_policy.value
      enforce_in_transit          = var.enforce_in_transit ? true : null
    }
  }

  dynamic "schema_settings" {
    for_each = google_pubsub_schema.default
    content {
      schema   = schema_settings.value.id
      encoding = upper(var.schema.encoding)
    }
  }

  depends_on = [google_kms_crypto_key_iam_member.agent]
}

# An account that is made again keeps its email and loses its grants. Only its unique id shows the change.
resource "terraform_data" "member" {
  for_each = setunion(var.publishers, var.subscribers)

  triggers_replace = lookup(var.account_ids, each.key, null)
}

resource "google_pubsub_topic_iam_member" "publisher" {
  for_each = var.publishers

  project = var.project
  topic   = google_pubsub_topic.default.id
  role    = "roles/pubsub.publisher"
  member  = each.key

  depends_on = [var.subscriptions]

  lifecycle {
    replace_triggered_by = [terraform_data.member[each.key]]
  }
}

# On a topic, this role only lets a member attach subscriptions.
resource "google_pubsub_topic_iam_member" "subscriber" {
  for_each = var.subscribers

  project = var.project
  topic   = google_pubsub_topic.default.id
  role    = "roles/pubsub.subscriber"
  member  = each.key

  lifecycle {
    replace_triggered_by = [terraform_data.member[each.key]]
  }
}

resource "google_pubsub_topic_iam_member" "viewer" {
  for_each = setunion(var.publishers, var.subscribers)

  project = var.project
  topic   = google_pubsub_topic.default.id
  role    = "roles/pubsub.viewer"
  member  = each.key

  lifecycle {
    replace_triggered_by = [terraform_data.member[each.key]]
  }
}
