project: acme-prod
region: us-central1
target: sandbox
enable_apis: true
topic:
  retention: 7d
  storage_regions: [us-east1, us-central1]
  kms_key: projects/acme-prod/locations/us-central1/keyRings/cdc/cryptoKeys/orders
  schema: { type: avro, file: order.avsc, encoding: json }
subscriptions:
  reader:
    dead_letter: { max_attempts: 10 }
  billing:
    consumers: ["serviceAccount:billing@acme-finance.iam.gserviceaccount.com"]
    retention: 7d
    filter: 'attributes.tenant = "eu"'
    retry: { min_backoff: 10s, max_backoff: 5m }
  webhook: { push: { endpoint: "https://example.com/changes" } }
  warehouse: { bigquery: { table: acme-prod.cdc.orders, write_metadata: true } }
  archive: { cloud_storage: { bucket: acme-cdc-archive, format: avro } }
alerts:
  channels: [projects/acme-prod/notificationChannels/123]
