# yaml-language-server: $schema=../docs/spec.schema.json
# A topic whose messages are binary Protocol Buffers.
project: acme-prod
region: us-central1
target: sandbox
topic:
  schema: { type: protobuf, file: order.proto, encoding: binary }
