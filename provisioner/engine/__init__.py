"""Everything that touches Terraform: its binaries, the rendered root, its state and its runs."""
