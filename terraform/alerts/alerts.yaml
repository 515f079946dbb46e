# Every threshold and filter of the alerts and the dashboard. This module builds them from this file, and
# `provisioner verify` reads the same file to check what is live.

# This filter selects one metric of the topics or subscriptions whose ids match. Monitoring's documents do not allow
# metric and resource terms in turn, so an alert's own metric term, `only`, goes before the resource's.
series: >-
  metric.type="pubsub.googleapis.com/${type}/${metric}"${only} AND resource.type="pubsub_${type}"
  AND resource.label.project_id="${project}" AND resource.label.${type}_id=${ids}
alignment_period: 300s

# An alert fires when `metric`, narrowed by `only` and divided by `per`, has been over its threshold for `seconds`.
# The threshold is `above`, or that share of the subscription's retention where `of_retention` is set.
# The module's `thresholds` replace it.
alerts:
  oldest-unacked:
    watches: subscription
    severity: CRITICAL
    metric: oldest_unacked_message_age_by_region
    combine: MAX
    above: 0.25
    of_retention: true
    seconds: 0
    advice: >-
      A change has waited a long time, and is lost when its retention ends. Restart the consumer, or raise the
      retention now.

  # The age stays high for as long as the consumer is behind, whereas a rate of growth falls as the backlog grows.
  backlog-growth:
    watches: consumer
    severity: WARNING
    metric: oldest_unacked_message_age_by_region
    combine: MAX
    above: 900
    seconds: 900
    advice: Changes keep waiting to be acked. The consumer is down, or slower than the source.

  expired-acks:
    watches: consumer
    severity: WARNING
    metric: expired_ack_deadlines_count
    per: sent_message_count
    combine: SUM
    above: 0.01
    seconds: 900
    advice: >-
      Deliveries miss their ack deadline, and each resends its key's later changes. Raise ack_deadline, or
      pull less at a time.

  dead-letters:
    watches: dead-lettering
    severity: CRITICAL
    metric: dead_letter_message_count
    combine: SUM
    above: 0
    seconds: 0
    advice: >-
      A change was dead-lettered, so the destination has skipped it. `provisioner peek` lists the rows to copy again
      from the source.

  publish-errors:
    watches: topic
    severity: ERROR
    metric: send_request_count
    only: ' AND metric.label.response_class!="success"'
    per: send_request_count
    combine: SUM
    above: 0.01
    seconds: 300
    advice: Publish requests are failing. Check quotas, the schema, the key's grant and the publisher's role.

  # This alert fires on too few heartbeats, and its threshold is `seconds`. A topic that nobody has published to has no
  # time series, so a connector that has not started yet opens no incident.
  connector-silent:
    watches: heartbeats
    severity: CRITICAL
    metric: send_request_count
    only: ' AND metric.label.response_class="success"'
    combine: SUM
    below: 1
    seconds: 900
    advice: >-
      The connector's heartbeats have stopped, so no changes are being published and the database is keeping its log.
      Restart the connector before that log fills the disk or expires.

charts:
  - { title: Oldest unacked change (seconds), metric: oldest_unacked_message_age_by_region, align: MAX, reduce: MAX }
  - { title: Unacked messages, metric: num_unacked_messages_by_region, align: MAX, reduce: SUM }
  - { title: Backlog (bytes), metric: backlog_bytes, align: MAX, reduce: SUM }
  - { title: Acks per second, metric: ack_message_count, align: RATE, reduce: SUM }
