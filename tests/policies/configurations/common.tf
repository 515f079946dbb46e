terraform {
  required_providers {
    google = { source = "hashicorp/google" }
  }
}

provider "google" {
  project = var.project
}

variable "project" {}

# A configuration that uses this is applied with false, and then planned with true.
variable "changed" {
  type = bool
}
