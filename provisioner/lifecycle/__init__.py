"""The commands that change a stream through Terraform: plan, provision, adopt, replace and destroy."""
