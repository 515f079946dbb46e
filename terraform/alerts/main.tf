# Cloud Monitoring alerts for one stream, and a backlog dashboard.

locals {
  metric = "metric.type=\"pubsub.googleapis.com"
  topic  = "resource.type=\"pubsub_topic\" AND resource.label.project_id=\"${var.project}\" AND resource.label.topic_id=\"${var.topic}\""
  subscription = {
    for name, _ in var.subscriptions :
    name => "resource.type=\"pubsub_subscription\" AND resource.label.project_id=\"${var.project}\" AND resource.label.subscription_id=\"${name}\""
  }
  consumed = [for name, one in var.subscriptions : name if !one.dead_letter_reader]

  # A condition's `of` makes it a ratio. All of an alert's conditions must hold.
  alerts = concat(
    [for name, one in var.subscriptions : {
      kind     = "oldest-unacked"
      resource = name
      severity = "CRITICAL"
      advice   = "The oldest unacked change has used a quarter of its retention, and is lost when that ends. Restart the consumer, or raise the retention now."
      conditions = [{
        filter = "${local.metric}/subscription/oldest_unacked_message_age_by_region\" AND ${local.subscription[name]}"
        above  = floor(one.retention_seconds / 4), seconds = 0, aligner = "ALIGN_MAX", reducer = "REDUCE_MAX", of = null
      }]
    }],
    [for name in local.consumed : {
      kind     = "backlog-growth"
      resource = name
      severity = "WARNING"
      advice   = "The backlog is over 1,000 messages and has grown for half an hour. The consumer is down, or slower than the source."
      conditions = [for limit in [{ above = 5, aligner = "ALIGN_PERCENT_CHANGE" }, { above = 1000, aligner = "ALIGN_MAX" }] : {
        filter = "${local.metric}/subscription/num_unacked_messages_by_region\" AND ${local.subscription[name]}"
        above  = limit.above, seconds = 1800, aligner = limit.aligner, reducer = "REDUCE_MAX", of = null
      }]
    }],
    [for name in local.consumed : {
      kind     = "expired-acks"
      resource = name
      severity = "WARNING"
      advice   = "Over 1% of deliveries miss their ack deadline, and each resends its key's later changes. Raise ack_deadline, or pull less at a time."
      conditions = [{
        filter = "${local.metric}/subscription/expired_ack_deadlines_count\" AND ${local.subscription[name]}"
        of     = "${local.metric}/subscription/sent_message_count\" AND ${local.subscription[name]}"
        above  = 0.01, seconds = 900, aligner = "ALIGN_SUM", reducer = "REDUCE_SUM"
      }]
    }],
    [for name, one in var.subscriptions : {
      kind     = "dead-letters"
      resource = name
      severity = "CRITICAL"
      advice   = "A change was dead-lettered, so the destination has skipped it. Read it from the dead-letter subscription and apply it."
      conditions = [{
        filter = "${local.metric}/subscription/dead_letter_message_count\" AND ${local.subscription[name]}"
        above  = 0, seconds = 0, aligner = "ALIGN_SUM", reducer = "REDUCE_SUM", of = null
      }]
    } if one.dead_letters],
    [{
      kind     = "publish-errors"
      resource = var.topic
      severity = "ERROR"
      advice   = "Over 1% of publish requests fail. Check quotas, the schema, the key's grant and the publisher's role."
      conditions = [{
        filter = "${local.metric}/topic/send_request_count\" AND ${local.topic} AND metric.label.response_class!=\"success\""
        of     = "${local.metric}/topic/send_request_count\" AND ${local.topic}"
        above  = 0.01, seconds = 300, aligner = "ALIGN_SUM", reducer = "REDUCE_SUM"
      }]
    }],
  )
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

  dynamic "conditions" {
    for_each = each.value.conditions
    content {
      display_name = "${each.value.kind} above ${conditions.value.above}"

      condition_threshold {
        filter             = conditions.value.filter
        denominator_filter = conditions.value.of
        comparison         = "COMPARISON_GT"
        threshold_value    = conditions.value.above
        duration           = "${conditions.value.seconds}s"

        aggregations {
          alignment_period     = "300s"
          per_series_aligner   = conditions.value.aligner
          cross_series_reducer = conditions.value.reducer
        }

        dynamic "denominator_aggregations" {
          for_each = conditions.value.of[*]
          content {
            alignment_period     = "300s"
            per_series_aligner   = conditions.value.aligner
            cross_series_reducer = conditions.value.reducer
          }
        }
      }
    }
  }
}
