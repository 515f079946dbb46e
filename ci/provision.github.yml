# Plans every migration on a pull request, and applies exactly those plans on merge.
# Save it as .github/workflows/provision.yml. docs/ci.md lists the variables and roles that it needs.
# Copy confirm.github.yml too, so that a review with /confirm plans again.
name: provision

on:
  pull_request:
    paths: ["migrations/**"]
  push:
    branches: [main]
    paths: ["migrations/**"]
  # For when a reviewed plan has gone stale: plans afresh, gates and applies.
  workflow_dispatch:
    inputs:
      confirm:
        description: Losses to accept, separated by spaces
        default: ""

permissions:
  contents: read
  id-token: write

env:
  PROVISIONER_SOURCE: ${{ vars.PROVISIONER_SOURCE }}

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write
      pull-requests: write
    env:
      NUMBER: ${{ github.event.pull_request.number }}
      COMMIT: ${{ github.event.pull_request.head.sha }}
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
          service_account: ${{ vars.PLAN_ACCOUNT }}
      - name: Plan, with the losses that a reviewer accepted
        id: plan
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          python -I -m provisioner.gate.pull_request confirmations "$GITHUB_REPOSITORY" "$NUMBER" "$COMMIT" > "$RUNNER_TEMP/accepted"
          mapfile -t accepted < "$RUNNER_TEMP/accepted"
          code=0
          provisioner plan --all --out "$RUNNER_TEMP/plans" --digest --format markdown "${accepted[@]/#/--confirm=}" > "$RUNNER_TEMP/plan.md" || code=$?
          cat "$RUNNER_TEMP/plan.md" >> "$GITHUB_STEP_SUMMARY"
          python -I -m provisioner.gate.pull_request comment "$GITHUB_REPOSITORY" "$NUMBER" "$RUNNER_TEMP/plan.md" provision ||
            echo "::warning::Could not post the comment."
          exit "$code"
      # A plan can hold a push token, and anyone who can read the repository can download this. So it is only digests.
      - uses: actions/upload-artifact@v6
        with:
          name: plans
          path: ${{ runner.temp }}/plans
          overwrite: true

  provision:
    # A run can be started by hand on any branch, where nobody has reviewed the specs.
    if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    environment: production
    concurrency: provision
    permissions:
      actions: read
      contents: read
      id-token: write
      pull-requests: read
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
          service_account: ${{ vars.PROVISION_ACCOUNT }}
      - name: Apply the plans that were reviewed
        id: apply
        if: github.event_name == 'push'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          merged='map(select(.merged_at))[0] // empty | "\(.number) \(.head.sha)"'
          read -r number head <<< "$(gh api "repos/$GITHUB_REPOSITORY/commits/$GITHUB_SHA/pulls" --jq "$merged")"
          : "${head:?no pull request brought this commit}"
          run=$(gh run list --workflow "$GITHUB_WORKFLOW" --event pull_request --status success \
            --commit "$head" --json databaseId --jq '.[0].databaseId // empty')
          gh run download "${run:?its pull request has no passing plan}" --name plans --dir "$RUNNER_TEMP/plans"
          python -I -m provisioner.gate.pull_request confirmations "$GITHUB_REPOSITORY" "$number" "$head" > "$RUNNER_TEMP/accepted"
          mapfile -t accepted < "$RUNNER_TEMP/accepted"
          provisioner provision --all --plan "$RUNNER_TEMP/plans" --yes --format markdown "${accepted[@]/#/--confirm=}" >> "$GITHUB_STEP_SUMMARY"
      - name: Plan afresh and apply
        if: github.event_name == 'workflow_dispatch'
        env:
          CONFIRM: ${{ inputs.confirm }}
        run: |
          read -ra accepted <<< "$CONFIRM"
          provisioner provision --all --yes --format markdown "${accepted[@]/#/--confirm=}" >> "$GITHUB_STEP_SUMMARY"
