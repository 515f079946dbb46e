# Add to .gitlab-ci.yml. It expects a job named `plan` that has a `stage` and keeps plan.json as an artifact.
# A plan holds sensitive values in plain text, so give that artifact `access: none`.
# Set the variable PROVISIONER_SOURCE to this repository and a commit: git+https://HOST/OWNER/pubsub-provisioner@REF
# To accept a loss, push a commit whose message has the line `/confirm NAME`. The next commit takes that back.
# Anyone who can push can do that, the author included.
pubsub-gate:
  image: python:3.12
  # In the stage of `plan`, it may need that job, and it holds back every later stage.
  stage: !reference [plan, stage]
  needs: [plan]
  before_script:
    - pip install "$PROVISIONER_SOURCE"
  script:
    - read -ra accepted <<< "$(sed -n 's|^/confirm ||p' <<< "$CI_COMMIT_MESSAGE" | tr '\r\n' '  ')"
    - provisioner check plan.json --changed-only --also junit=gate.xml "${accepted[@]/#/--confirm=}"
  artifacts:
    when: always
    reports:
      junit: gate.xml
