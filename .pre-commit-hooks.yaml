- id: provisioner-validate
  name: Validate Pub/Sub migration specs
  description: Judges every spec by the schema and the rules, with no Terraform and no network.
  language: python
  # A spec can extend another or name a schema file, so any change there judges them all.
  entry: provisioner validate --all
  files: ^migrations/
  pass_filenames: false

- id: pubsub-checkov
  name: Judge Pub/Sub in Terraform files
  description: Runs the Pub/Sub rules under checkov on .tf files, with no plan and no credentials.
  language: python
  additional_dependencies: ["checkov>=3.4,<3.5"]
  entry: pubsub-checkov --framework terraform --skip-download --quiet --compact
  args: [--directory, ., --check, CKV_CDC_*]
  files: \.(tf|tfvars)$
  pass_filenames: false
