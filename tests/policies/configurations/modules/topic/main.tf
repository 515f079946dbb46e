variable "name" {}

resource "google_pubsub_topic" "this" {
  name = var.name
}

output "id" {
  value = google_pubsub_topic.this.id
}
