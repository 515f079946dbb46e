# yaml-language-server: $schema=../docs/spec.schema.json
# Three consumers of one stream, each with a backlog and grants of its own.
project: acme-prod
region: us-central1
target: sandbox
subscriptions:
  reader: {}
  billing:
    consumers: ["serviceAccount:billing@acme-finance.iam.gserviceaccount.com"]
    retention: 7d
    filter: 'attributes.tenant = "eu"'
    retry: { min_backoff: 10s, max_backoff: 5m }
  search:
    consumers: ["principalSet://iam.googleapis.com/projects/123/locations/global/workloadIdentityPools/search/*"]
    exactly_once: false
waivers:
  - { rule: exactly-once, resource: consumers-search, reason: the indexer is idempotent }
