# A service account and who may act as it. It has no key: a key made here would be stored in Terraform state.

locals {
  create  = !strcontains(var.account, "@")
  account = local.create ? google_service_account.default[0] : data.google_service_account.existing[0]
}

resource "google_service_account" "default" {
  count = local.create ? 1 : 0

  project      = var.project
  account_id   = var.account
  display_name = var.display_name
  description  = var.description == "" ? null : var.description

  lifecycle {
    ignore_changes = [display_name]
  }
}

data "google_service_account" "existing" {
  count = local.create ? 0 : 1

  account_id = var.account
}

resource "google_service_account_iam_member" "impersonator" {
  for_each = var.impersonators

  service_account_id = local.account.name
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = each.key
}
