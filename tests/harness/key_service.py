"""A server that speaks AWS KMS's protocol: moto's."""

import contextlib
import subprocess

import boto3
import httpx

from tests.harness.environments import Environments
from tests.harness.servers import eventually

PORT = 7689


class KeyService:
    def __init__(self):
        self.client = boto3.client(
            "kms",
            endpoint_url=f"http://127.0.0.1:{PORT}",
            region_name="us-east-1",
            aws_access_key_id="tests",
            aws_secret_access_key="protects-nothing",
        )

    def variables(self, address="127.0.0.1"):
        """For a server. The credentials are static, so that it looks for no metadata service."""
        credentials = "AWS_ACCESS_KEY_ID=tests AWS_SECRET_ACCESS_KEY=protects-nothing"
        return f"AWS_ENDPOINT_URL_KMS=http://{address}:{PORT} {credentials}"

    def new_key(self):
        return self.client.create_key()["KeyMetadata"]["Arn"]


@contextlib.contextmanager
def running(outside):
    def answers():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{PORT}/moto-api/").is_success

    environments = Environments(outside)
    venv = environments.python("moto", environments.pin("moto\nflask\nflask-cors"))
    command = [venv / "bin/python", "-m", "moto.server", "--host", "0.0.0.0", "--port", str(PORT)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as moto:
        try:
            eventually(answers, 120)
            yield KeyService()
        finally:
            moto.kill()
