# yaml-language-server: $schema=../docs/spec.schema.json
# Pub/Sub itself delivers: to an endpoint, a table and a bucket, all of which must exist.
project: acme-prod
region: us-central1
target: sandbox
enable_apis: true
subscriptions:
  webhook: { push: { endpoint: "https://example.com/changes" } }
  warehouse: { bigquery: { table: acme-prod.cdc.orders, write_metadata: true } }
  archive: { cloud_storage: { bucket: acme-cdc-archive, format: avro } }
