project: acme-prod
region: us-central1
target: sandbox
