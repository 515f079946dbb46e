project: acme-prod
region: us-central1
target: sandbox # gcp for Google Cloud
connector: wirekite
labels: { team: data }
impersonators: ["group:data-platform@example.com"] # may act as the migration's account, as verify must
subscriptions:
  reader: # ack 60 s, retention 1 day, ordered and exactly-once by default
    drain: true # adds editor to the account's publisher, viewer and subscriber
workload: { changes_per_second: 1000, change_bytes: 256, batch_size: 100 }
