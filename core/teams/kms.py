"""Wraps a team's data key with a key that the team holds in AWS KMS. Everything here blocks."""

import functools
import re
from typing import Any

from core.model.errors import InvalidRequest, KeyWithdrawn, Unavailable

_ARN = re.compile(r"arn:aws[a-z-]{0,12}:kms:([a-z0-9-]{1,32}):[0-9]{12}:key/[a-z0-9-]{1,64}")
# With these KMS itself says no. Any other failure may be an outage.
_REFUSALS = {
    *("AccessDeniedException", "DisabledException", "KMSInvalidStateException"),
    *("NotFoundException", "IncorrectKeyException", "InvalidCiphertextException"),
    "InvalidKeyUsageException",
}


def wrap(arn: str, team_id: str, key: bytes) -> bytes:
    return bytes(_call("encrypt", arn, team_id, Plaintext=key)["CiphertextBlob"])


def unwrap(arn: str, team_id: str, wrapped: bytes) -> bytes:
    return bytes(_call("decrypt", arn, team_id, CiphertextBlob=wrapped)["Plaintext"])


def _call(operation: str, arn: str, team_id: str, **arguments: bytes) -> Any:
    from botocore.exceptions import BotoCoreError, ClientError

    if not (parts := _ARN.fullmatch(arn)):
        raise InvalidRequest("name the KMS key by its ARN: arn:aws:kms:REGION:ACCOUNT:key/ID")
    try:
        call = getattr(_client(parts[1]), operation)
        return call(KeyId=arn, EncryptionContext={"space-team": team_id}, **arguments)
    except ClientError as error:
        if (code := error.response["Error"].get("Code")) in _REFUSALS:
            raise KeyWithdrawn(f"AWS KMS refuses the team's key {arn}, with {code}") from None
        raise Unavailable(f"AWS KMS fails, with {code}") from None
    except BotoCoreError as error:
        raise Unavailable(f"AWS KMS cannot be reached: {error}") from None


@functools.cache
def _client(region: str) -> Any:
    import boto3  # This takes 40 MiB, which a server that uses no KMS is spared.
    from botocore.config import Config

    config = Config(connect_timeout=3, read_timeout=5, retries={"total_max_attempts": 2})
    return boto3.Session().client("kms", region_name=region, config=config)
