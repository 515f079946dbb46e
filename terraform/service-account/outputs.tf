output "email" {
  description = "The account's email, once its impersonators are granted."
  value       = local.account.email
  depends_on  = [google_service_account_iam_member.impersonator]
}

output "member" {
  description = "The account as an IAM member."
  value       = "serviceAccount:${local.account.email}"
}

output "unique_id" {
  description = "Changes when the account is made again. Pass it in the other modules' `account_ids`."
  value       = local.account.unique_id
}
