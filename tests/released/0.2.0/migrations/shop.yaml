project: acme-prod
region: us-central1
target: sandbox
connector: debezium
tables: [public.orders, public.customers]
subscriptions:
  reader:
    dead_letter: { max_attempts: 10 }
  search: { retention: 3d }
alerts:
  channels: [projects/acme-prod/notificationChannels/123]
