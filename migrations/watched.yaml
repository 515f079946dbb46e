# yaml-language-server: $schema=../docs/spec.schema.json
# Dead letters, alerts and a backlog dashboard. A dead-lettered change is a skipped change.
project: acme-prod
region: us-central1
target: sandbox
subscriptions:
  reader:
    dead_letter: { max_attempts: 10 }
alerts:
  channels: [projects/acme-prod/notificationChannels/123]
