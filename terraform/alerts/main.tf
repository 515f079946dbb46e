# Cloud Monitoring alerts for one stream, and a backlog dashboard. alerts.yaml defines them.

locals {
  definitions = yamldecode(file("${path.module}/alerts.yaml"))

  # With a topic for each table, one filter takes in all tables, so adding a table changes no alert.
  id_format = var.per_table ? "starts_with(\"%s.\")" : "\"%s\""

  subscriptions = [for name, subscription in var.subscriptions : {
    type = "subscription"
    name = name
    ids = (
      subscription.id_pattern != null ? "monitoring.regex.full_match(\"${subscription.id_pattern}\")" :
      subscription.dead_letter_reader ? "\"${name}\"" : format(local.id_format, name)
    )
    roles      = compact(["subscription", subscription.dead_letter_reader ? "" : "consumer", subscription.dead_letters ? "dead-lettering" : ""])
    retention  = subscription.retention_seconds
    thresholds = subscription.thresholds
  }]
  topics = [for name in var.topic[*] : {
    type = "topic", name = name, ids = format(local.id_format, name), roles = ["topic"], thresholds = var.thresholds
  }]
  heartbeat_topics = [for name in var.heartbeat_topic[*] : {
    type = "topic", name = name, ids = "\"${name}\"", roles = ["heartbeats"], thresholds = var.thresholds
  }]
  watched = concat(local.subscriptions, local.topics, local.heartbeat_topics)

  alerts = flatten([for watched in local.watched : [for kind, alert in local.definitions.alerts : {
    kind     = kind
    resource = watched.name
    severity = alert.severity
    advice   = alert.advice
    filter   = templatestring(local.definitions.series, { project = var.project, type = watched.type, ids = watched.ids, metric = alert.metric, only = try(alert.only, "") })
    per      = try(templatestring(local.definitions.series, { project = var.project, type = watched.type, ids = watched.ids, metric = alert.per, only = "" }), null)
    silence  = can(alert.below)
    # The first of these that exists is the one that applies.
    threshold = try(alert.below, watched.thresholds[kind], alert.of_retention ? floor(watched.retention * alert.above) : null, alert.above)
    seconds   = can(alert.below) ? try(watched.thresholds[kind], alert.seconds) : alert.seconds
    combine   = alert.combine
    by        = "${watched.type}_id"
  } if contains(watched.roles, alert.watches) && try(watched.thresholds[kind], 0) != null]])
}

resource "google_monitoring_alert_policy" "default" {
  for_each = { for alert in local.alerts : "${alert.kind}/${alert.resource}" => alert }

  project               = var.project
  display_name          = "${each.value.resource}: ${each.value.kind}"
  combiner              = "AND"
  enabled               = true
  severity              = each.value.severity
  notification_channels = var.channels

  # A name can be too long for a label, so its hash stands in.
  user_labels = {
    migration = var.migration
    alert     = each.value.kind
    resource  = substr(sha256(each.value.resource), 0, 12)
  }

  documentation {
    mime_type = "text/markdown"
    content   = each.value.advice
  }

  conditions {
    display_name = "${each.value.kind} ${each.value.silence ? "below" : "above"} ${each.value.threshold}"

    condition_threshold {
      filter             = each.value.filter
      denominator_filter = each.value.per
      comparison         = each.value.silence ? "COMPARISON_LT" : "COMPARISON_GT"
      threshold_value    = each.value.threshold
      duration           = "${each.value.seconds}s"

      # Pub/Sub stops writing a metric of an idle topic, so missing points count as silence too.
      evaluation_missing_data = each.value.silence ? "EVALUATION_MISSING_DATA_ACTIVE" : null

      # Grouped, so that an incident names its table and busy tables do not hide a quiet one's errors.
      aggregations {
        alignment_period     = local.definitions.alignment_period
        per_series_aligner   = "ALIGN_${each.value.combine}"
        cross_series_reducer = "REDUCE_${each.value.combine}"
        group_by_fields      = ["resource.label.${each.value.by}"]
      }

      dynamic "denominator_aggregations" {
        for_each = each.value.per[*]
        content {
          alignment_period     = local.definitions.alignment_period
          per_series_aligner   = "ALIGN_${each.value.combine}"
          cross_series_reducer = "REDUCE_${each.value.combine}"
          group_by_fields      = ["resource.label.${each.value.by}"]
        }
      }
    }
  }
}
