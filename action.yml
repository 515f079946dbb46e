name: Pub/Sub CDC gate
description: Judges Terraform plans for settings and changes that would lose, repeat or expose database changes on Pub/Sub.
branding:
  icon: shield
  color: blue

inputs:
  plan:
    description: The output of `terraform show -json`. One path to a line.
    required: true
  cdc:
    description: Globs for the subscriptions or topics that carry changes, one to a line. Default is all.
    default: ""
  changed-only:
    description: With true, faults in resources that the plan leaves alone only warn.
    default: "false"
  waivers:
    description: A YAML file of accepted faults.
    default: ""
  confirm:
    description: Subscriptions and topics whose loss is accepted, one to a line.
    default: ""
  sarif:
    description: Also write SARIF to this file.
    default: ""

outputs:
  report:
    description: The path of the report in Markdown, for a pull-request comment.
    value: ${{ steps.gate.outputs.report }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      # The gate needs only these two of the package's dependencies.
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/provisioner"
        "$RUNNER_TEMP/provisioner/bin/pip" install --quiet -c "$GITHUB_ACTION_PATH/requirements/pins.txt" click pyyaml
        "$RUNNER_TEMP/provisioner/bin/pip" install --quiet --no-deps "$GITHUB_ACTION_PATH"
    - id: gate
      name: Judge the plan
      shell: bash
      # Inputs go through the environment, so that none is ever run as shell.
      env:
        PLAN: ${{ inputs.plan }}
        CDC: ${{ inputs.cdc }}
        CHANGED_ONLY: ${{ inputs.changed-only }}
        WAIVERS: ${{ inputs.waivers }}
        CONFIRM: ${{ inputs.confirm }}
        SARIF: ${{ inputs.sarif }}
      run: |
        arguments=()
        add() { while read -r line; do [ -z "$line" ] || arguments+=("$1$line"); done <<< "$2"; }
        add --cdc= "$CDC"
        add --waivers= "$WAIVERS"
        add --confirm= "$CONFIRM"
        [ "$CHANGED_ONLY" != true ] || arguments+=(--changed-only)
        arguments+=(--)
        add "" "$PLAN"
        gate() { "$RUNNER_TEMP/provisioner/bin/provisioner" check --format "$1" "${arguments[@]}"; }

        code=0
        gate text || code=$?
        [ "$code" != 2 ] || exit 2
        report=$(mktemp "$RUNNER_TEMP/gate.XXXXXX")
        gate markdown > "$report" || true
        cat "$report" >> "$GITHUB_STEP_SUMMARY"
        echo "report=$report" >> "$GITHUB_OUTPUT"
        [ -z "$SARIF" ] || gate sarif > "$SARIF" || true
        exit "$code"
