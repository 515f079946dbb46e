# Plans every migration on a pull request, and applies exactly those plans on merge.
# Save it as .github/workflows/provision.yml. docs/ci.md lists the variables and roles that it needs.
name: provision

on:
  pull_request:
    paths: ["migrations/**"]
  push:
    branches: [main]
    paths: ["migrations/**"]
  # For when a reviewed plan has gone stale: plans afresh, gates and applies.
  workflow_dispatch:

permissions:
  contents: read
  id-token: write

env:
  PROVISIONER_SOURCE: ${{ vars.PROVISIONER_SOURCE }}

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$PROVISIONER_SOURCE"
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.PLAN_ACCOUNT }}
      - run: provisioner plan --all --out plans --format markdown >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with:
          name: plans
          path: plans

  provision:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    environment: production
    concurrency: provision
    permissions:
      actions: read
      contents: read
      id-token: write
      pull-requests: read
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$PROVISIONER_SOURCE"
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.PROVISION_ACCOUNT }}
      - name: Apply the plans that were reviewed
        if: github.event_name == 'push'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          head=$(gh api "repos/$GITHUB_REPOSITORY/commits/$GITHUB_SHA/pulls" --jq '.[0].head.sha // empty')
          run=$(gh run list --workflow "$GITHUB_WORKFLOW" --event pull_request --status success \
            --commit "${head:?no pull request brought this commit}" --json databaseId --jq '.[0].databaseId // empty')
          gh run download "${run:?its pull request has no passing plan}" --name plans --dir plans
          provisioner provision --all --plan plans --yes --format markdown >> "$GITHUB_STEP_SUMMARY"
      - name: Plan afresh and apply
        if: github.event_name == 'workflow_dispatch'
        run: provisioner provision --all --yes --format markdown >> "$GITHUB_STEP_SUMMARY"
