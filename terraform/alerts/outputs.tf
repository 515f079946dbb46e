output "dashboard_id" {
  description = "The backlog dashboard."
  value       = google_monitoring_dashboard.backlog.id
}

output "policy_ids" {
  description = "Each alert policy, by KIND/RESOURCE."
  value       = { for key, policy in google_monitoring_alert_policy.default : key => policy.id }
}
