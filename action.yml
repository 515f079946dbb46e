name: Pub/Sub CDC gate
description: Judges Terraform plans for settings and changes that would lose, repeat or expose messages on Pub/Sub.
branding:
  icon: shield
  color: blue

inputs:
  plan:
    description: The output of `terraform show -json`. Files, folders or globs, one to a line.
    required: true
  cdc:
    description: What carries database changes, one to a line. A glob, topic:GLOB, label:KEY=VALUE or none. Default is all.
    default: ""
  changed-only:
    description: With true, only faults that the plans introduce fail.
    default: "false"
  waivers:
    description: A YAML file of accepted faults.
    default: ""
  confirm:
    description: Losses that are always accepted, one to a line. A review with `/confirm NAME` accepts one for one commit.
    default: ""
  source:
    description: Where the .tf files are, if not beside each plan.
    default: ""
  checkov:
    description: With true, checkov's built-in Google checks run too, with those of your .checkov.yaml.
    default: "false"
  sarif:
    description: Also write SARIF to this file.
    default: ""
  comment:
    description: A name for the pull-request comment that holds the report, one for each job. Default is no comment.
    default: ""
  token:
    description: Reads the reviews, and posts the comment.
    default: ${{ github.token }}

outputs:
  report:
    description: The path of the report in Markdown.
    value: ${{ steps.gate.outputs.report }}

# Inputs go through the environment, so that none is ever run as shell. Python runs with -I, so that it imports nothing
# from the checkout. The job's own environment is left alone, so each step tells Python where its shared library is,
# which a self-hosted runner or a container needs.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - id: install
      name: Install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        CHECKOV: ${{ inputs.checkov }}
        # The gate needs only these of the package's dependencies.
        PACKAGES: click pyyaml tree-sitter tree-sitter-hcl avro fastavro grpcio-tools
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        read -ra packages <<< "$PACKAGES"
        "$PYTHON" -I -m venv "$RUNNER_TEMP/provisioner"
        "$RUNNER_TEMP/provisioner/bin/pip" install --quiet -c "$GITHUB_ACTION_PATH/requirements/pins.txt" "${packages[@]}"
        "$RUNNER_TEMP/provisioner/bin/pip" install --quiet --no-deps "$GITHUB_ACTION_PATH"
        if [ "$CHECKOV" = true ]; then
          "$PYTHON" -I -m venv "$RUNNER_TEMP/checkov"
          "$RUNNER_TEMP/checkov/bin/pip" install --quiet -r "$GITHUB_ACTION_PATH/requirements/checkov.txt"
        fi
    - id: gate
      name: Judge the plans
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PLAN: ${{ inputs.plan }}
        CDC: ${{ inputs.cdc }}
        CHANGED_ONLY: ${{ inputs.changed-only }}
        WAIVERS: ${{ inputs.waivers }}
        CONFIRM: ${{ inputs.confirm }}
        SOURCE: ${{ inputs.source }}
        CHECKOV: ${{ inputs.checkov }}
        SARIF: ${{ inputs.sarif }}
        COMMENT: ${{ inputs.comment }}
        GH_TOKEN: ${{ inputs.token }}
        NUMBER: ${{ github.event.pull_request.number }}
        COMMIT: ${{ github.event.pull_request.head.sha }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        pull_request() {
          "$RUNNER_TEMP/provisioner/bin/python" -I -m provisioner.gate.pull_request "$1" "$GITHUB_REPOSITORY" "$NUMBER" "${@:2}"
        }
        accepted=""
        if [ -n "$NUMBER" ]; then
          accepted=$(pull_request confirmations "$COMMIT") || echo "::warning::Could not read all the reviews for /confirm."
        fi

        report=$(mktemp "$RUNNER_TEMP/gate.XXXXXX")
        arguments=(--format=github "--also=markdown=$report")
        add() { while read -r line; do [ -z "$line" ] || arguments+=("$1$line"); done <<< "$2"; }
        add --cdc= "$CDC"
        add --waivers= "$WAIVERS"
        add --confirm= "$CONFIRM"
        add --confirm= "$accepted"
        add --source= "$SOURCE"
        add --also=sarif= "$SARIF"
        [ "$CHANGED_ONLY" != true ] || arguments+=(--changed-only)
        [ "$CHECKOV" != true ] || arguments+=(--checkov)
        arguments+=(--)
        add "" "$PLAN"
        code=0
        PATH="$RUNNER_TEMP/checkov/bin:$PATH" "$RUNNER_TEMP/provisioner/bin/provisioner" check "${arguments[@]}" || code=$?

        cat "$report" >> "$GITHUB_STEP_SUMMARY"
        [ ! -s "$report" ] || echo "report=$report" >> "$GITHUB_OUTPUT"
        if [ -n "$NUMBER" ] && [ -n "$COMMENT" ]; then
          pull_request comment "$report" -- "$COMMENT" || echo "::warning::Could not post the comment."
        fi
        exit "$code"
