# Copy to .github/workflows/, and put this repository's name and a commit in place of OWNER and REF.
name: Pub/Sub gate
on: pull_request

permissions:
  contents: read
  id-token: write
  pull-requests: write

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: google-github-actions/auth@v2
        with:
          workload_identity_provider: ${{ vars.WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.PLANNING_ACCOUNT }}
      - uses: hashicorp/setup-terraform@v3
        with:
          terraform_wrapper: false
      - run: |
          terraform init -input=false
          terraform plan -input=false -out=tfplan
          terraform show -json tfplan > plan.json
      - id: gate
        uses: OWNER/pubsub-provisioner@REF
        with:
          plan: plan.json
          changed-only: true
      - name: Comment
        if: ${{ !cancelled() && steps.gate.outputs.report }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
          REPORT: ${{ steps.gate.outputs.report }}
        run: |
          # Edit the gate's earlier comment, if there is one.
          comments="repos/$GITHUB_REPOSITORY/issues/$NUMBER/comments"
          ours='.[] | select(.user.type == "Bot" and (.body | startswith("<!-- pubsub-provisioner -->"))) | .url'
          earlier=$(gh api --paginate "$comments" --jq "$ours" | tail -n 1)
          if [ -n "$earlier" ]; then
            gh api --silent --method PATCH "$earlier" --field body=@"$REPORT"
          else
            gh api --silent "$comments" --field body=@"$REPORT"
          fi
