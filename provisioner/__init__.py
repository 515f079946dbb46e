"""Provision, prove and price Google Pub/Sub streams for change data capture."""
