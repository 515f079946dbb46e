output "created_id" {
  description = "For the topic module's `subscriptions`: available as soon as the subscription exists."
  value       = google_pubsub_subscription.default.id
}

output "id" {
  description = "For consuming: available once every grant is made."
  value       = google_pubsub_subscription.default.id
  depends_on = [
    google_pubsub_subscription_iam_member.agent,
    google_pubsub_subscription_iam_member.editor,
    google_pubsub_subscription_iam_member.subscriber,
    google_pubsub_subscription_iam_member.viewer,
    google_pubsub_topic_iam_member.agent,
  ]
}
