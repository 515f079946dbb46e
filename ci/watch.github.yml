# Checks every migration each hour, and fails on drift, a gap or a backlog that is close to expiring.
# Save it as .github/workflows/watch.yml. docs/ci.md lists the variables and roles that it needs.
# GitHub may delay or drop a scheduled run, so this adds to a spec's `alerts` and does not replace them.
name: Pub/Sub watch

on:
  schedule:
    # Runs on the hour are the ones that GitHub delays most.
    - cron: "17 * * * *"
  workflow_dispatch:

permissions:
  contents: read
  id-token: write

concurrency: pubsub-watch

env:
  PROVISIONER_SOURCE: ${{ vars.PROVISIONER_SOURCE }}

jobs:
  watch:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    # An environment of its own keeps pull requests from the account, which may act as each migration's.
    environment: watch
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$PROVISIONER_SOURCE"
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.WATCH_ACCOUNT }}
      # If this runner can reach the database of a spec's `source`, give it the password and drop --no-source.
      - id: verify
        name: Verify the streams
        run: provisioner verify --all --no-probe --no-source --format markdown >> "$GITHUB_STEP_SUMMARY"
      - id: status
        name: Check the backlogs
        if: ${{ !cancelled() }}
        # Indented lines are shown as they are, which keeps the table's columns.
        shell: bash
        run: provisioner status --all --no-source | sed 's/^/    /' >> "$GITHUB_STEP_SUMMARY"
