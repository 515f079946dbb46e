# yaml-language-server: $schema=../docs/spec.schema.json
# A topic with an Avro schema, its own retention, pinned storage and a customer-managed key.
project: acme-prod
region: us-central1
target: sandbox
topic:
  retention: 7d
  storage_regions: [us-east1, us-central1]
  kms_key: projects/acme-prod/locations/us-central1/keyRings/cdc/cryptoKeys/orders
  schema: { type: avro, file: order.avsc, encoding: json }
