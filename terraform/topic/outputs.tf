output "created_id" {
  description = "For attaching subscriptions: available as soon as the topic exists."
  value       = google_pubsub_topic.default.id
}

output "id" {
  description = "For publishing: available once the subscriptions exist and the publishers are granted."
  value       = google_pubsub_topic.default.id
  depends_on  = [var.subscriptions, google_pubsub_topic_iam_member.publisher, google_pubsub_topic_iam_member.subscriber, google_pubsub_topic_iam_member.viewer]
}

output "path" {
  description = "The same as `id`, but known at plan time, so a gate can follow a dead-letter policy to it."
  value       = "projects/${google_pubsub_topic.default.project}/topics/${google_pubsub_topic.default.name}"
  depends_on  = [var.subscriptions]
}
