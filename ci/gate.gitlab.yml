# Add to .gitlab-ci.yml. It expects a job named `plan` that keeps plan.json as an artifact.
# A plan holds sensitive values in plain text, so give that artifact `access: none`.
# Set the variable PROVISIONER_SOURCE to this repository and a commit: git+https://HOST/OWNER/pubsub-provisioner@REF
pubsub-gate:
  image: python:3.12
  needs: [plan]
  before_script:
    - pip install "$PROVISIONER_SOURCE"
  script:
    - provisioner check plan.json --changed-only --format junit > gate.xml || true
    - provisioner check plan.json --changed-only
  artifacts:
    when: always
    reports:
      junit: gate.xml
