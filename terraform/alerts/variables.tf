variable "channels" {
  description = "Notification channels, as projects/P/notificationChannels/ID."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for channel in var.channels : can(regex("^projects/[^/]+/notificationChannels/[0-9]+$", channel))])
    error_message = "Use projects/P/notificationChannels/ID."
  }
}

variable "heartbeat_topic" {
  description = "The id of the topic that takes the connector's heartbeats, to alert when they stop."
  type        = string
  default     = null
}

variable "migration" {
  description = "Names the dashboard, and is the `migration` label of everything here."
  type        = string

  validation {
    condition     = can(regex("^[a-z][a-z0-9_-]{0,62}$", var.migration))
    error_message = "Use 1 to 63 of a-z, 0-9, - and _, with a letter first."
  }
}

variable "per_table" {
  description = "Each table has its own topic and subscriptions, named ID.TABLE. Watch all that start with each id given here."
  type        = bool
  default     = false
}

variable "project" {
  description = "The project of the stream and its alerts."
  type        = string
}

variable "subscriptions" {
  description = "The subscriptions to watch, by id. A dead-letter reader is watched only for the age of what it holds. `id_pattern` is a regular expression to watch in place of the id."
  type        = map(object({ retention_seconds = number, dead_letters = optional(bool, false), dead_letter_reader = optional(bool, false), id_pattern = optional(string), thresholds = optional(map(number), {}) }))

  validation {
    condition     = length(var.subscriptions) > 0
    error_message = "Give at least one subscription."
  }
}

variable "thresholds" {
  description = "Replaces the thresholds of the topics' alerts, by name: an age in seconds, a share or a count. Null turns one off. A subscription's `thresholds` work alike."
  type        = map(number)
  default     = {}
}

variable "topic" {
  description = "The id of the topic to watch, unless it is someone else's."
  type        = string
  default     = null
}
