"""What Google accepts. The spec loader and the gate both hold values to these."""

import re
from typing import NamedTuple

from .units import DAY, MINUTE


class Bounds(NamedTuple):
    least: int
    most: int

    def holds(self, value: float) -> bool:
        return self.least <= value <= self.most


# Times are in seconds.
ACK_DEADLINE = Bounds(10, 10 * MINUTE)
RETENTION = Bounds(10 * MINUTE, 31 * DAY)
BACKOFF = Bounds(0, 10 * MINUTE)
LEAST_EXPIRY = DAY

DELIVERY_ATTEMPTS = Bounds(5, 100)
# A Cloud Storage subscription starts a new file at a time, size or count within these.
FILE_SECONDS = Bounds(MINUTE, 10 * MINUTE)
FILE_BYTES = Bounds(1000, 10 * 2**30)
LEAST_FILE_MESSAGES = 1000

MOST_LABELS = 64
MOST_DESCRIPTION_BYTES = 256
MOST_SCHEMA_BYTES = 300_000
MOST_SCHEMA_REVISIONS = 20
# This limit holds for topics, for subscriptions and for schemas.
MOST_PER_PROJECT = 10_000

# A project and a service account both have an id of this form.
ID = r"[a-z][a-z0-9-]{4,28}[a-z0-9]"
ID_RULE = "6 to 30 of a-z, 0-9 and -, with a letter first and no - last"
KMS_KEY = r"projects/[a-z0-9.:-]+/locations/[a-z0-9-]+/keyRings/[A-Za-z0-9_-]+/cryptoKeys/[A-Za-z0-9_-]+"
KMS_KEY_RULE = "projects/P/locations/L/keyRings/R/cryptoKeys/K, without a version"
BUCKET = r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]"
NAME_RULE = '3 to 255 letters, digits and - _ . ~ +, with a letter first and no "goog" at the start'
LABEL_KEY_RULE = "1 to 63 of a-z, 0-9, - and _, with a letter first"
LABEL_VALUE_RULE = "up to 63 of a-z, 0-9, - and _"


def is_name(name: str) -> bool:
    """Whether it can name a topic, subscription, schema or snapshot. Google allows %, so that passes too."""
    return bool(re.fullmatch(r"(?!(?i:goog))[A-Za-z][A-Za-z0-9_.~+%-]{2,254}", name))


def is_label_value(text: str) -> bool:
    return len(text) <= 63 and all(char in "-_" or (char.isalnum() and char == char.lower()) for char in text)


def is_label_key(text: str) -> bool:
    return text[:1].isalpha() and is_label_value(text)


def is_push_endpoint(url: str) -> bool:
    from urllib.parse import urlsplit

    try:
        return url.startswith("https://") and bool(urlsplit(url).hostname) and not re.search(r"\s", url)
    except ValueError:
        return False
