"""How long Pub/Sub keeps a change that nobody has acked."""


def effective_retention(subscription_seconds: int, topic_seconds: int | None) -> int:
    """A message stays in a backlog until both the subscription's retention and its topic's have passed."""
    return max(subscription_seconds, topic_seconds or 0)
