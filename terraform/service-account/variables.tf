variable "account" {
  description = "An id, to create the account, or the email of an existing account, to use it."
  type        = string

  validation {
    condition     = can(regex("^([a-z][a-z0-9-]{4,28}[a-z0-9]|[a-z0-9-]+@[a-z0-9.-]+\\.gserviceaccount\\.com)$", var.account))
    error_message = "Give an account's email, or an id of 6 to 30 of a-z, 0-9 and -, with a letter first and no - last."
  }
}

variable "description" {
  description = "Stored on an account that this module creates."
  type        = string
  default     = ""
}

variable "display_name" {
  description = "Set at creation and never changed, so it shows who made the account."
  type        = string
  default     = ""
}

variable "impersonators" {
  description = "Members who may act as the account."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for member in var.impersonators : strcontains(member, ":")])
    error_message = "A member needs its kind in front, as in group:EMAIL. allUsers and allAuthenticatedUsers are refused."
  }
}

variable "project" {
  description = "The project in which to create the account."
  type        = string
}
