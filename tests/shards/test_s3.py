import gc
import gzip
import multiprocessing
import os
import shutil
import socket
import ssl
import subprocess

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import seqtool
from seqtool.formats.ipc import spill
from seqtool.storage.s3 import client, download, upload
from tests.command_line import wait_until
from tests.formats.tables import rows
from tests.shards.conftest import KEY, SECRET, Minio
from tests.shards.folders import PAD, contents, counts, make, read, start, write
from tests.storage.test_one_version import read_around

pytestmark = pytest.mark.slow


def url(s3, key):
    return f"s3://{s3.base_path}{key}"


def put(s3, key, data):
    with s3.open_output_stream(key, compression=None) as stream:
        stream.write(data)


def put_folder(s3, folder):
    for name, data in contents(folder).items():
        put(s3, f"{folder}/{name}", data)


def keys(s3, folder):
    return [it.path for it in s3.get_file_info(fs.FileSelector(folder, True, recursive=True)) if it.is_file]


def objects(s3, folder):
    found = (key for key in keys(s3, folder) if "/_shards/" not in key)
    return {key.removeprefix(f"{folder}/"): s3.open_input_file(key).read() for key in found}


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.arrows", "a.npy", "a.npz", "a.jsonl.gz", "a.idx", "hf"])
def test_every_format_goes_there_and_back(host_cli, s3, name):
    array = np.random.default_rng(0).integers(0, 2**31, (400 if "jsonl" in name else 40_000, 100), np.int32)
    np.save("in.npy", array)
    host_cli("convert", "in.npy", "-o", url(s3, f"a b/{name}"), *["--format", "hf"] * (name == "hf"))
    for source in (f"a b/{name}", "a b"):
        host_cli("convert", url(s3, source), "-o", "back.npy")
        assert np.array_equal(np.load("back.npy"), array)


@pytest.mark.parametrize("path", ["in", "in/", "in/*/*.parquet", "in/**/00[12].parquet", "in/1*", "in/0/000.parquet"])
def test_addresses_mean_what_paths_do(host_cli, s3, path):
    make("in", 4)
    write("in/_hidden/a.parquet", [[1]])
    put_folder(s3, "in")
    host_cli(*PAD, path, "-o", "out/")
    assert host_cli(*PAD, url(s3, path), "-o", url(s3, "out/")).stderr == ""
    assert objects(s3, "out") == contents("out")


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz"])
def test_csv_is_read_in_both_passes(host_cli, s3, name):
    text = ("\ufeffuser;rating\n" + "".join(f"{row};3,5\n" for row in range(50_000)) + "007;4").encode()
    put(s3, f"logs/{name}", gzip.compress(text) if name.endswith("gz") else text)
    expected = {"user": [*map(str, range(50_000)), "007"], "rating": [3.5] * 50_000 + [4]}
    for output in ("out.parquet", "out/"):
        host_cli("convert", url(s3, "logs/"), "--memory", "8M", "-o", output)
        assert pq.read_table(output).to_pydict() == expected
    message = host_cli(
        "sort", "--by", "user", url(s3, f"logs/{name}"), "--dtype", "rating=int8", "-o", "o.arrow", status=3
    )
    assert f"logs/{name}" in message.stderr and "on line 2" in message.stderr


def test_resuming_notices_changed_objects(host_cli, s3):
    make("in", 4)
    put_folder(s3, "in")
    words = (*PAD, url(s3, "in"), "-o", url(s3, "out/"), "--resume", "--max-file-size", "900")
    assert counts(host_cli, *words) == (4, 0, 0)
    assert counts(host_cli, *words) == (0, 4, 0)
    s3.delete_file("out/1/001-00001.parquet")
    write("in/0/000.parquet", [[1]])
    put(s3, "in/0/000.parquet", contents("in")["0/000.parquet"])
    assert counts(host_cli, *words) == (2, 2, 0)
    host_cli(*PAD, "in", "-o", "out/", "--max-file-size", "900")
    assert objects(s3, "out") == contents("out")


def test_only_the_needed_ranges_are_fetched(host_cli, s3, monkeypatch):
    random = np.random.default_rng(0)
    write("in/a.parquet", [[1]] * 100, blob=[random.bytes(100_000) for _ in range(100)])
    put_folder(s3, "in")
    sizes, read_at = [], download.ObjectSource.read_at
    monkeypatch.setattr(download.ObjectSource, "read_at", lambda *it: sizes.append(it[2]) or read_at(*it))
    host_cli("convert", url(s3, "in"), "--keep", "x", "-o", "out.parquet")
    assert read("out.parquet") == [[1]] * 100 and 0 < sum(sizes) < 2_000_000


@pytest.mark.parametrize("compression", ["none", "lz4"])
@pytest.mark.parametrize("name", ["a.arrow", "a.arrows"])
def test_a_large_arrow_batch_is_fetched_in_parts(host_cli, s3, monkeypatch, name, compression):
    monkeypatch.setattr(spill, "SMALL_BYTES", 10_000)
    np.save("in.npy", array := np.random.default_rng(0).integers(0, 2**31, (30_000, 100), np.int32))
    host_cli("convert", "in.npy", "-o", url(s3, name), "--compression", compression)
    copies, mapped = [], spill.Spill.mapped
    monkeypatch.setattr(spill.Spill, "mapped", lambda *it: copies.append(it) or mapped(*it))
    host_cli("convert", url(s3, name), "-o", "back.npy", "--memory", "16M")
    assert bool(copies) == (compression != "none") and np.array_equal(np.load("back.npy"), array)


@pytest.mark.parametrize("blocks", [0, 1, 6])
def test_a_failed_upload_leaves_the_old_object(s3, blocks):
    def failing():
        yield from [bytes(4 << 20)] * blocks
        raise OSError("the disk failed")

    put(s3, "out/a", b"old")
    with pytest.raises(seqtool.RunError, match="the disk failed"):
        upload.publish([(url(s3, "out/a"), (blocks << 22) + 1, failing())])
    gc.collect()
    assert objects(s3, "out") == {"a": b"old"}
    assert not client.connection().client.list_multipart_uploads(Bucket=s3.base_path.strip("/")).get("Uploads")


def test_bad_data_publishes_nothing(host_cli, s3):
    write("in.parquet", [[1]] * 50 + [[1, 2]])
    host_cli("pad", "--to", 1, "in.parquet", "--chunk-rows", 5, "-o", url(s3, "out/a.parquet"), status=3)
    gc.collect()
    assert objects(s3, "out") == {}


def test_errors_tell_the_store_from_the_data_and_hold_no_credentials(host_cli, s3, monkeypatch):
    put(s3, "in/a.parquet", b"PAR1")
    assert "does not exist" in host_cli("convert", url(s3, "other"), "-o", "a.npy", status=2).stderr
    host_cli("convert", url(s3, "in"), "-o", url(s3, "out/"), "--keep-going", status=3)
    stored = b"".join(s3.open_input_file(key).read() for key in keys(s3, "out")).decode()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET + "-mistyped")
    stderr = host_cli("convert", url(s3, "in/a.parquet"), "-o", "a.npy", status=1).stderr
    assert "ACCESS_DENIED" in stderr and "cut short" in stored
    assert not any(secret in stderr + stored for secret in (KEY, SECRET))


def test_a_run_resumes_after_the_server_is_killed(host_cli, s3, minio):
    make("in", 120)
    put_folder(s3, "in")
    host_cli(*PAD, "in", "-o", "whole/")
    words = (*PAD, url(s3, "in"), "-o", url(s3, "out/"))
    process = start(*words)
    wait_until(lambda: len(keys(s3, "out/_shards")) >= 10, process)
    minio.kill()
    stderr = process.communicate()[1]
    minio.start()
    assert process.returncode == 1 and "Traceback" not in stderr, stderr
    assert objects(s3, "out").items() < contents("whole").items()
    written, skipped, _ = counts(host_cli, *words, "--resume")
    assert written and skipped
    assert objects(s3, "out") == contents("whole")


def saved(s3, key, value, shape=(1500, 1000)):
    np.save("in.npy", np.full(shape, value, np.int64))
    with open("in.npy", "rb") as file:
        put(s3, key, file.read())
    return url(s3, key)


@pytest.mark.parametrize("how", ["changed", "removed"])
def test_an_object_that_changes_while_it_is_read(host_cli, s3, how):
    address = saved(s3, "a.npy", 1)
    with pytest.raises(seqtool.RunError, match=f"a.npy: it was {how} while"):
        read_around(lambda: saved(s3, "a.npy", 2) if how == "changed" else s3.delete_file("a.npy"), address, 1)


def test_a_forked_child_reads_what_its_parent_opened(host_cli, s3):
    source = download.ObjectSource(saved(s3, "a.npy", 1))
    whole = source.read_at(0, source.size)

    def read_again():
        os._exit(source.read_at(0, source.size) != whole)

    child = multiprocessing.get_context("fork").Process(target=read_again, daemon=True)
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


@pytest.fixture
def only_loopback(s3, monkeypatch):
    """Without an endpoint the SDK would turn to AWS, so that is sent to a closed port."""
    for name in ("https_proxy", "http_proxy"):
        monkeypatch.setenv(name, "http://127.0.0.1:9")


def test_a_profile_gives_the_endpoint_region_and_credentials(host_cli, s3, only_loopback, monkeypatch, tmp_path):
    address = saved(s3, "a.npy", 7, (2,))
    settings = {"endpoint_url": os.environ["AWS_ENDPOINT_URL"], "region": "eu-north-1"}
    settings |= {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
    (tmp_path / "config").write_text("[profile lab]\n" + "".join(f"{key} = {it}\n" for key, it in settings.items()))
    for name in ("ENDPOINT_URL", "REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        monkeypatch.delenv(f"AWS_{name}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    assert rows(address) == [7, 7]
    assert client.connection().client.meta.region_name == "eu-north-1"
    monkeypatch.setenv("AWS_PROFILE", "mistyped")
    assert "mistyped" in host_cli("convert", address, "-o", "a.npy", status=1).stderr


class SecureMinio(Minio):
    def _is_ready(self):
        try:
            with socket.create_connection(self.address.split(":"), 1) as connection:
                trusting = ssl.create_default_context(cafile="certs/public.crt")
                with trusting.wrap_socket(connection, server_hostname="127.0.0.1") as secure:
                    secure.sendall(b"GET /minio/health/cluster HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
                    return b" 200 " in secure.recv(20)
        except OSError:
            return False


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_private_certificate_authority(host_cli, s3, monkeypatch, tmp_path):
    (certs := tmp_path / "certs").mkdir()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout private.key -out public.crt -subj /CN=test"
    subprocess.run([*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=certs, check=True)
    server = SecureMinio(os.environ.get("SEQTOOL_TEST_MINIO") or shutil.which("minio"), tmp_path)
    try:
        server.start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://{server.address}")
        assert "CERTIFICATE_VERIFY_FAILED" in host_cli("info", "s3://private/a.npy", status=1).stderr
        monkeypatch.setenv("AWS_CA_BUNDLE", str(certs / "public.crt"))
        client.connection().client.create_bucket(Bucket="private")
        np.save("in.npy", [1, 2])
        host_cli("convert", "in.npy", "-o", "s3://private/a.npy")
        assert rows("s3://private/a.npy") == [1, 2]
    finally:
        server.kill()
