import os
import shutil
import socket
import subprocess
import urllib.request

import pytest

from tests.command_line import wait_until

KEY, SECRET = "test-key-id", "test-secret-value"


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def distributed():
    try:
        import distributed
    except ImportError:
        missing("needs Dask: install the extra `cluster`")
    return distributed


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Minio:
    def __init__(self, program, folder):
        self.address = f"127.0.0.1:{free_port()}"
        self._command = [program, "server", "--quiet", "--address", self.address, "--certs-dir", folder / "certs"]
        self._command += ["--console-address", f"127.0.0.1:{free_port()}", folder / "data"]
        self._environment = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(folder)}
        self._environment |= {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}

    def start(self):
        quiet = subprocess.DEVNULL
        self._process = subprocess.Popen(self._command, env=self._environment, stdout=quiet, stderr=quiet)
        wait_until(self._is_ready)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _is_ready(self):
        assert self._process.poll() is None, "minio did not start"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://{self.address}/minio/health/cluster", timeout=5):
                return True
        except OSError:
            return False


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if not (program := os.environ.get("SEQTOOL_TEST_MINIO") or shutil.which("minio")):
        missing("needs an S3 server: put minio on the PATH, or name it in SEQTOOL_TEST_MINIO")
    server = Minio(program, tmp_path_factory.mktemp("minio"))
    server.start()
    yield server
    server.kill()


@pytest.fixture
def s3(minio, monkeypatch):
    """A file system with a new bucket, and an environment that leads seqtool to it and nowhere else."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {"EC2_METADATA_DISABLED": "true", "REGION": "us-east-1", "ENDPOINT_URL": f"http://{minio.address}"}
    for name, value in (settings | {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "MAX_ATTEMPTS": "1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    from pyarrow import fs

    system = fs.S3FileSystem(region="us-east-1", endpoint_override=settings["ENDPOINT_URL"], allow_bucket_creation=True)
    system.create_dir(bucket := f"b{os.urandom(6).hex()}")
    return fs.SubTreeFileSystem(bucket, system)
