variable "name" {}
variable "topic" {}
variable "dead_letters" {}
resource "google_pubsub_topic" "dead" {
  count = var.dead_letters ? 1 : 0
  name  = "${var.name}-dead"
}
resource "google_pubsub_subscription" "this" {
  name  = var.name
  topic = var.topic
  dynamic "dead_letter_policy" {
    for_each = var.dead_letters ? [1] : []
    content { dead_letter_topic = google_pubsub_topic.dead[0].id }
  }
}
resource "google_pubsub_subscription_iam_member" "reader" {
  subscription = google_pubsub_subscription.this.name
  role         = "roles/pubsub.subscriber"
  member       = "group:${var.name}@example.com"
}
