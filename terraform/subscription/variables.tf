variable "account_ids" {
  description = "Member to `unique_id`, for accounts made in the same root. Their grants wait for them, and are replaced with them."
  type        = map(string)
  default     = {}
}

variable "ack_deadline_seconds" {
  description = "How long a consumer has to ack a change. Default: 60, or `cloud_storage.max_duration`."
  type        = number
  default     = null

  validation {
    condition     = coalesce(var.ack_deadline_seconds, 60) >= 10 && coalesce(var.ack_deadline_seconds, 60) <= 600
    error_message = "Pub/Sub accepts 10 to 600."
  }
}

variable "bigquery" {
  description = "Write to a table, PROJECT.DATASET.TABLE. The fields are the spec's."
  type = object({
    table               = string
    columns             = optional(string, "data")
    write_metadata      = optional(bool, false)
    drop_unknown_fields = optional(bool, false)
    service_account     = optional(string)
  })
  default = null

  validation {
    condition     = var.bigquery == null ? true : length(split(".", var.bigquery.table)) == 3 && contains(["data", "topic_schema", "table_schema"], var.bigquery.columns)
    error_message = "The table is PROJECT.DATASET.TABLE. Columns are data, topic_schema or table_schema."
  }
}

variable "cloud_storage" {
  description = "Write to a bucket. The fields are the spec's, with `max_duration` in seconds."
  type = object({
    bucket           = string
    format           = optional(string, "avro")
    prefix           = optional(string)
    suffix           = optional(string)
    datetime_format  = optional(string)
    max_duration     = optional(number)
    max_bytes        = optional(number)
    max_messages     = optional(number)
    write_metadata   = optional(bool, true)
    use_topic_schema = optional(bool, false)
    service_account  = optional(string)
  })
  default = null

  validation {
    condition     = var.cloud_storage == null ? true : contains(["avro", "text"], var.cloud_storage.format)
    error_message = "The format is avro or text."
  }

  validation {
    condition     = var.cloud_storage == null ? true : 60 <= coalesce(var.cloud_storage.max_duration, 60) && coalesce(var.cloud_storage.max_duration, 60) <= coalesce(var.ack_deadline_seconds, 600)
    error_message = "Pub/Sub accepts a max_duration of 60 to 600 that is no more than ack_deadline_seconds."
  }
}

variable "consumers" {
  description = "Members who get subscriber, and viewer, which connectors need at start."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for member in var.consumers : strcontains(member, ":")])
    error_message = "A member needs its kind in front, as in serviceAccount:EMAIL. allUsers and allAuthenticatedUsers are refused."
  }
}

variable "dead_letter" {
  description = "Sets a change aside on another topic, which skips it. `topic` is that topic module's `path`; give it a subscription."
  type        = object({ topic = string, max_attempts = optional(number, 5) })
  default     = null

  validation {
    condition     = var.dead_letter == null ? true : var.dead_letter.max_attempts >= 5 && var.dead_letter.max_attempts <= 100
    error_message = "Pub/Sub accepts 5 to 100 attempts."
  }
}

variable "dead_letter_topic_id" {
  description = "With `dead_letter`, that topic module's `created_id`, so that its grant is replaced with it. For an existing topic, its path."
  type        = string
  default     = ""

  validation {
    condition     = var.dead_letter == null || var.dead_letter_topic_id != ""
    error_message = "With dead_letter, give dead_letter_topic_id too."
  }
}

variable "deletion_policy" {
  description = "PREVENT refuses to delete or replace the subscription. To delete it, apply DELETE first."
  type        = string
  default     = "PREVENT"

  validation {
    condition     = contains(["PREVENT", "DELETE", "ABANDON"], var.deletion_policy)
    error_message = "Use PREVENT, DELETE or ABANDON."
  }
}

variable "editors" {
  description = "Members who get editor on this subscription alone."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for member in var.editors : strcontains(member, ":")])
    error_message = "A member needs its kind in front, as in serviceAccount:EMAIL. allUsers and allAuthenticatedUsers are refused."
  }
}

variable "exactly_once" {
  description = "Default: on for pull, the only kind that can have it."
  type        = bool
  default     = null

  validation {
    condition     = var.exactly_once != true || (var.push == null && var.bigquery == null && var.cloud_storage == null)
    error_message = "Only a pull subscription can have exactly-once delivery."
  }
}

variable "filter" {
  description = "What does not match is acked unseen. Changing it replaces the subscription and drops its backlog."
  type        = string
  default     = ""

  validation {
    condition     = length(base64encode(var.filter)) <= 340 || (length(base64encode(var.filter)) == 344 && endswith(base64encode(var.filter), "=="))
    error_message = "Pub/Sub accepts 256 bytes."
  }
}

variable "labels" {
  description = "The subscription's labels."
  type        = map(string)
  default     = {}
}

variable "name" {
  description = "The subscription's id."
  type        = string

  validation {
    condition     = can(regex("^[A-Za-z][A-Za-z0-9_.~+-]{2,254}$", var.name)) && !startswith(lower(var.name), "goog")
    error_message = "Use 3 to 255 letters, digits and - _ . ~ +, with a letter first and no goog at the start."
  }
}

variable "ordering" {
  description = "In order per key. Changing it replaces the subscription and drops its backlog."
  type        = bool
  default     = true
}

variable "project" {
  description = "The subscription's project."
  type        = string
}

variable "push" {
  description = "Deliver to an HTTPS endpoint, with an OIDC token of `service_account`. The fields are the spec's."
  type = object({
    endpoint        = string
    service_account = string
    audience        = optional(string)
    unwrap          = optional(bool, false)
    write_metadata  = optional(bool, false)
  })
  default = null

  validation {
    condition     = var.push == null ? true : startswith(var.push.endpoint, "https://")
    error_message = "The endpoint must start with https://."
  }

  validation {
    condition     = length([for kind in [var.push != null, var.bigquery != null, var.cloud_storage != null] : kind if kind]) <= 1
    error_message = "Give only one of push, bigquery and cloud_storage."
  }
}

variable "retention_seconds" {
  description = "How long unacked changes are kept."
  type        = number
  default     = 86400

  validation {
    condition     = var.retention_seconds >= 600 && var.retention_seconds <= 2678400
    error_message = "Pub/Sub accepts 600 (10 minutes) to 2678400 (31 days)."
  }
}

variable "retry" {
  description = "Backoff before a redelivery, in seconds."
  type        = object({ min_backoff = optional(number, 10), max_backoff = optional(number, 600) })
  default     = null

  validation {
    condition     = var.retry == null ? true : 0 <= var.retry.min_backoff && var.retry.min_backoff <= var.retry.max_backoff && var.retry.max_backoff <= 600
    error_message = "Pub/Sub accepts 0 to 600, with min_backoff no more than max_backoff."
  }
}

variable "service_agent" {
  description = "Pub/Sub's own account, serviceAccount:service-NUMBER@gcp-sa-pubsub.iam.gserviceaccount.com. Needed with `dead_letter`, `push`, `bigquery` or `cloud_storage`."
  type        = string
  default     = null

  validation {
    condition     = var.service_agent != null || (var.dead_letter == null && var.push == null && var.bigquery == null && var.cloud_storage == null)
    error_message = "Give service_agent: Pub/Sub forwards, pushes and exports as that account."
  }
}

variable "topic_id" {
  description = "The topic module's `created_id`, so that the subscription is replaced with its topic. For someone else's topic, its path."
  type        = string
}
