"""A lake in S3 or HDFS, as outside readers find it there."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow
import pyarrow.fs
from fsspec.implementations.webhdfs import WebHDFS  # type: ignore[import-untyped]
from hudi import HudiReadOptions, HudiTableBuilder
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import StaticTable

from harness import hudi
from harness.lake import LakeTable
from harness.object_stores import MiniHdfs, ObjectStore, SeaweedFs
from harness.ports import HOST


def file_system(remote: ObjectStore) -> Any:
    if isinstance(remote, MiniHdfs):
        client = WebHDFS(HOST, remote.http_port, user=remote.USER)
        return pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(client))
    assert isinstance(remote, SeaweedFs)
    return pyarrow.fs.S3FileSystem(
        access_key=remote.KEY_ID,
        secret_key=remote.SECRET,
        region=remote.REGION,
        endpoint_override=remote.endpoint,
    )


def path_of(location: str) -> str:
    return location.removeprefix("s3://") if location.startswith("s3:") else urlsplit(location).path


def files_under(remote: ObjectStore, location: str) -> dict[str, int]:
    selector = pyarrow.fs.FileSelector(path_of(location), recursive=True, allow_not_found=True)
    found = file_system(remote).get_file_info(selector)
    return {file.path: file.size for file in found if file.is_file}


class RemoteFiles(PyArrowFileIO):
    """By itself, pyiceberg knows no webhdfs://."""

    def __init__(self, remote: ObjectStore) -> None:
        super().__init__()
        files = file_system(remote)
        self.fs_by_scheme = lambda _scheme, _host: files

    @staticmethod
    def parse_location(location: str, *_: Any, **__: Any) -> tuple[str, str, str]:
        return urlsplit(location).scheme, urlsplit(location).netloc, path_of(location)


def read_iceberg(remote: ObjectStore, location: str) -> pyarrow.Table:
    files = RemoteFiles(remote)
    with files.new_input(f"{location}/metadata/version-hint.text").open() as hint:
        path = f"{location}/metadata/v{int(hint.read())}.metadata.json"
    metadata = FromInputFile.table_metadata(files.new_input(path))
    no_catalog: Any = None
    return StaticTable(("lake", "table"), metadata, path, files, no_catalog).scan().to_arrow()


def read_hudi(remote: ObjectStore, location: str, scratch: Path) -> pyarrow.Table:
    if isinstance(remote, MiniHdfs):  # hudi-rs knows no HDFS at all, so it gets a copy.
        copy = scratch / f"copy{len(list(scratch.iterdir()))}"
        for path in files_under(remote, location):
            target = copy / Path(path).relative_to(path_of(location))
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(file_system(remote).open_input_stream(path).read())
        return hudi.read(str(copy))
    assert isinstance(remote, SeaweedFs)
    options = {
        "aws_endpoint": remote.endpoint,
        "aws_allow_http": "true",
        "aws_region": remote.REGION,
        "aws_access_key_id": remote.KEY_ID,
        "aws_secret_access_key": remote.SECRET,
    }
    table = HudiTableBuilder.from_base_uri(location).with_options(options).build()
    batches = [batch for batch in table.read(HudiReadOptions()) if batch.num_rows]
    return hudi.own_columns(pyarrow.Table.from_batches(batches))


def read_copy(remote: ObjectStore, table: LakeTable, scratch: Path) -> pyarrow.Table:
    if table.format == "hudi":
        return read_hudi(remote, table.location, scratch)
    return read_iceberg(remote, table.location)
