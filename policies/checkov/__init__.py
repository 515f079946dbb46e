"""The folder for checkov's --external-checks-dir. Checkov loads nothing from a folder without this file."""
