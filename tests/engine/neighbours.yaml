# A migration that only subscribes, to topics of someone else's, and shares their dead-letter topic.
project: acme-lake
region: us-central1
target: sandbox
topic: { existing: projects/acme-shop/topics/shop }
subscriptions:
  lake: { dead_letter: { topic: projects/acme-shop/topics/parking } }
  own: { dead_letter: {} }
