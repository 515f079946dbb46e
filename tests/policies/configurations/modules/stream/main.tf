variable "name" {
  default = "orders"
}

module "topic" {
  source = "../topic"
  name   = var.name
}

module "reader" {
  source = "../reader"
  name   = "${var.name}-reader"
  topic  = module.topic.id
}

output "topic" {
  value = module.topic.id
}

output "subscription" {
  value = module.reader.id
}
