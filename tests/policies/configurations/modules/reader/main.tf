variable "name" {}

variable "topic" {}

variable "deadline" {
  default = 60
}

variable "dead_letter_topic" {
  default = null
}

variable "roles" {
  default = ["roles/pubsub.subscriber", "roles/pubsub.viewer"]
}

resource "google_pubsub_subscription" "this" {
  name                         = var.name
  topic                        = var.topic
  enable_message_ordering      = true
  enable_exactly_once_delivery = true
  ack_deadline_seconds         = var.deadline
  expiration_policy {
    ttl = ""
  }
  dynamic "dead_letter_policy" {
    for_each = var.name == "guarded" ? [1] : []
    content {
      dead_letter_topic = var.dead_letter_topic
    }
  }
}

resource "google_pubsub_subscription_iam_member" "this" {
  for_each     = toset(var.roles)
  subscription = google_pubsub_subscription.this.id
  role         = each.value
  member       = "serviceAccount:loader@acme-apps.iam.gserviceaccount.com"
}

output "id" {
  value = google_pubsub_subscription.this.id
}
