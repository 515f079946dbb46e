"""Forecasts what a change stream costs on Pub/Sub and on Kafka, and whether it fits Pub/Sub's limits."""
