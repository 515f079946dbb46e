variable "account_ids" {
  description = "Member to `unique_id`, for accounts made in the same root. Their grants wait for them, and are replaced with them."
  type        = map(string)
  default     = {}
}

variable "deletion_policy" {
  description = "PREVENT refuses to delete or replace the topic. To delete it, apply DELETE first."
  type        = string
  default     = "PREVENT"

  validation {
    condition     = contains(["PREVENT", "DELETE", "ABANDON"], var.deletion_policy)
    error_message = "Use PREVENT, DELETE or ABANDON."
  }
}

variable "enforce_in_transit" {
  description = "Refuse publishers and consumers that connect outside `storage_regions`."
  type        = bool
  default     = false

  validation {
    condition     = !var.enforce_in_transit || var.storage_regions != null
    error_message = "With enforce_in_transit, give storage_regions."
  }
}

variable "kms_key" {
  description = "A Cloud KMS key that encrypts messages."
  type        = string
  default     = null

  validation {
    condition     = var.kms_key == null || can(regex("^projects/[^/]+/locations/[^/]+/keyRings/[^/]+/cryptoKeys/[^/]+$", var.kms_key))
    error_message = "Use projects/P/locations/L/keyRings/R/cryptoKeys/K."
  }
}

variable "labels" {
  description = "The topic's labels."
  type        = map(string)
  default     = {}
}

variable "name" {
  description = "The topic's id."
  type        = string

  validation {
    condition     = can(regex("^[A-Za-z][A-Za-z0-9_.~+-]{2,254}$", var.name)) && !startswith(lower(var.name), "goog")
    error_message = "Use 3 to 255 letters, digits and - _ . ~ +, with a letter first and no goog at the start."
  }
}

variable "project" {
  description = "The topic's project."
  type        = string
}

variable "publishers" {
  description = "Members who get publisher, and viewer, which connectors need at start."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for member in var.publishers : strcontains(member, ":")])
    error_message = "A member needs its kind in front, as in serviceAccount:EMAIL. allUsers and allAuthenticatedUsers are refused."
  }
}

variable "retention_seconds" {
  description = "How long the topic keeps every message, acked or not."
  type        = number
  default     = null

  validation {
    condition     = coalesce(var.retention_seconds, 600) >= 600 && coalesce(var.retention_seconds, 600) <= 2678400
    error_message = "Pub/Sub accepts 600 (10 minutes) to 2678400 (31 days)."
  }
}

variable "schema" {
  description = "A schema that messages must fit. `type` is avro or protobuf; `encoding` is json or binary."
  type        = object({ name = string, type = string, encoding = string, definition = string })
  default     = null

  validation {
    condition     = var.schema == null ? true : contains(["avro", "protobuf"], var.schema.type) && contains(["json", "binary"], var.schema.encoding)
    error_message = "The type is avro or protobuf. The encoding is json or binary."
  }
}

variable "service_agent" {
  description = "Pub/Sub's own account, serviceAccount:service-NUMBER@gcp-sa-pubsub.iam.gserviceaccount.com. Needed with `kms_key`."
  type        = string
  default     = null

  validation {
    condition     = var.service_agent != null || var.kms_key == null
    error_message = "With kms_key, give service_agent: Pub/Sub encrypts as that account."
  }
}

variable "storage_regions" {
  description = "Where messages may be stored."
  type        = set(string)
  default     = null

  validation {
    condition     = var.storage_regions == null ? true : length(var.storage_regions) > 0
    error_message = "Give at least one region, or null."
  }
}

variable "subscribers" {
  description = "Members who may attach subscriptions of their own, from any project. They get subscriber and viewer."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for member in var.subscribers : strcontains(member, ":")])
    error_message = "A member needs its kind in front, as in serviceAccount:EMAIL. allUsers and allAuthenticatedUsers are refused."
  }
}

variable "subscriptions" {
  description = "The `created_id` of each subscription. Publishers wait for them, as a change published earlier would be dropped."
  type        = list(string)
  default     = []
}
