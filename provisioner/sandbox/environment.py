"""Builds the environment that keeps a child process inside the sandbox, and away from the user's credentials."""

import os
from pathlib import Path

FOLDER_VARIABLE = "PROVISIONER_SANDBOX"
OPERATOR_VARIABLE = "PROVISIONER_SANDBOX_OPERATOR"

# The provider's name for each API, and where the sandbox serves it.
_ENDPOINTS = {
    "PUBSUB": "pubsub/v1/",
    "IAM": "iam/v1/",
    "IAM_BETA": "iam/v1/",
    "IAM_CREDENTIALS": "iamcredentials/v1/",
    "RESOURCE_MANAGER": "cloudresourcemanager/v1/",
    "RESOURCE_MANAGER_V3": "cloudresourcemanager/v3/",
    "SERVICE_USAGE": "serviceusage/v1/",
    "CLOUD_BILLING": "cloudbilling/v1/",
    "MONITORING": "monitoring/",
    "BIG_QUERY": "bigquery/bigquery/v2/",
    "STORAGE": "storage/storage/v1/",
    "BACKEND_STORAGE": "storage/storage/v1/",
    "KMS": "cloudkms/v1/",
}
_GCLOUD_APIS = ("pubsub", "iam", "iamcredentials", "cloudresourcemanager", "serviceusage", "monitoring")
_DROPPED = ("GOOGLE_", "GCLOUD_", "CLOUDSDK_", "GCE_", "PUBSUB_", "STORAGE_EMULATOR_", "USER_PROJECT_OVERRIDE")
_HARMLESS = {"GOOGLE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GOOGLE_REGION", "GOOGLE_ZONE"}


def build(folder: Path, http_url: str, operator: str, token: str) -> dict[str, str]:
    address = http_url.removeprefix("http://")
    # The provider calls Google's identity endpoint on every start. As the proxy, the sandbox refuses that.
    proxies = {"http_proxy": http_url, "https_proxy": http_url, "no_proxy": "127.0.0.1,localhost"}
    return {
        **{name: value for name, value in os.environ.items() if _is_kept(name)},
        **{f"GOOGLE_{api}_CUSTOM_ENDPOINT": f"{http_url}/{path}" for api, path in _ENDPOINTS.items()},
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        **dict.fromkeys(["GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT"], address),
        "GOOGLE_OAUTH_ACCESS_TOKEN": token,
        "PUBSUB_EMULATOR_HOST": address,
        "CLOUDSDK_CONFIG": str(folder / ".provisioner" / "sandbox" / "gcloud"),
        "CLOUDSDK_AUTH_ACCESS_TOKEN": token,
        **{f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{api.upper()}": f"{http_url}/{api}/" for api in _GCLOUD_APIS},
        "CHECKPOINT_DISABLE": "1",
        FOLDER_VARIABLE: str(folder),
        OPERATOR_VARIABLE: operator,
    }


def _is_kept(name: str) -> bool:
    return name in _HARMLESS or not (name.startswith(_DROPPED) or name.lower().endswith("_proxy"))
