# Copy to .github/workflows/, and put this repository's name and a commit in place of OWNER and REF.
# Copy confirm.github.yml too, so that a review with /confirm runs this again.
name: Pub/Sub gate
# Never pull_request_target: a plan runs the pull request's code, and that would give a fork your credentials.
on: pull_request

permissions:
  contents: read
  id-token: write
  pull-requests: write

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.PLAN_ACCOUNT }}
      - uses: hashicorp/setup-terraform@v4
        with:
          terraform_wrapper: false
      - run: |
          terraform init -input=false
          terraform plan -input=false -out=tfplan
          terraform show -json tfplan > plan.json
      - uses: OWNER/pubsub-provisioner@REF
        with:
          plan: plan.json
          changed-only: true
          # Unless every subscription carries database changes, say which do:
          # cdc: label:carries=changes
          comment: gate
