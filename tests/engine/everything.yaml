# Every key of a topic and of a subscription, at a value that is not its default.
project: acme-prod
region: us-central1
target: sandbox
impersonators: ["group:platform@example.com"]
publishers: ["group:loaders@example.com"]
topic:
  labels: { carries: changes }
  subscribers: ["group:lake@example.com"]
  name: all-of-it
  retention: 2d
  storage_regions: [us-central1, us-east1]
  enforce_in_transit: true
  kms_key: projects/acme-prod/locations/us-central1/keyRings/cdc/cryptoKeys/all
  schema: { name: its-schema, type: avro, file: ../../migrations/order.avsc, encoding: binary }
subscriptions:
  reader:
    name: its-reader
    labels: { team: search }
    alerts: { oldest_unacked: 1h, backlog_growth: off, expired_acks: 5%, dead_letters: 3 }
    ack_deadline: 90s
    retention: 3d
    filter: 'attributes.note = "${not} %{code}"'
    drain: true
    consumers: ["group:readers@example.com"]
    retry: { min_backoff: 20s, max_backoff: 30s }
    dead_letter: { max_attempts: 7 }
  loose: { ordering: false, exactly_once: false, consumers: [] }
  beam: { read_by: dataflow, dead_letter: { topic: parking } }
  hook:
    push:
      endpoint: https://example.com/changes?token=SECRET
      service_account: pusher@acme-prod.iam.gserviceaccount.com
      audience: changes
      unwrap: true
      write_metadata: true
  rows:
    bigquery:
      table: acme-prod.cdc.rows
      columns: table_schema
      write_metadata: true
      drop_unknown_fields: true
      service_account: everything-cdc@acme-prod.iam.gserviceaccount.com
  records: { bigquery: { table: acme-prod.cdc.records, columns: topic_schema } }
  files:
    cloud_storage:
      bucket: acme-files
      prefix: changes/
      suffix: .avro
      datetime_format: YYYY/MM/DD/hh_mm_ssZ
      max_duration: 2m
      max_bytes: 1 MB
      max_messages: 2000
      write_metadata: false
      use_topic_schema: true
      service_account: pusher@acme-prod.iam.gserviceaccount.com
  avro: { cloud_storage: { bucket: acme-avro, service_account: everything-cdc@acme-prod.iam.gserviceaccount.com } }
  lines: { cloud_storage: { bucket: acme-lines, format: text } }
alerts: { channels: projects/acme-prod/notificationChannels/1 }
