"""Which database a workspace opens, and the mistakes of settings that would part it from its data."""

from pathlib import Path

from pydantic import SecretStr

from dpa_core.errors import DpaError
from dpa_core.extras import needing_extra
from dpa_core.store.copying import holds_data
from dpa_core.store.database import Database
from dpa_core.store.files import FileStore
from dpa_core.store.local_files import LocalFiles
from dpa_core.store.moved import has_moved, is_embedded
from dpa_core.store.settings import StoreSettings
from dpa_core.store.sqlite import DATABASE_FILE, Sqlite

_OWNER = "database-id"


def open_files(home: Path, settings: StoreSettings) -> FileStore:
    if settings.files is None:
        return LocalFiles(home)
    if not settings.files.startswith("s3://"):
        return LocalFiles(Path(settings.files))
    from dpa_core.store.s3_files import S3Files

    return S3Files(settings.files, home / "cache" / "files")


def open_database(home: Path, settings: StoreSettings, files: FileStore) -> Database:
    if settings.database is None:
        if has_moved(home, DATABASE_FILE):
            raise DpaError(
                f"`dpa move` has moved {home} to shared stores. Name them in [stores], in dpa.toml."
            )
        return Sqlite(home)
    if is_embedded(home, DATABASE_FILE) and holds_data(Sqlite(home)):
        raise DpaError(
            f"{home} holds data in {DATABASE_FILE}, and [stores] names another database. Run `dpa move` to "
            "take it there, or use another folder."
        )
    return open_shared(settings.database, files)


def open_shared(url: SecretStr, files: FileStore) -> Database:
    """Files belong to one database, since maintenance deletes those that it does not list."""
    with needing_extra("postgres", "stores.database"):
        from dpa_core.store.postgres import Postgres

    database = Postgres(url.get_secret_value())
    identity = database.identity().encode()
    if (owner := _owner(files)) is None:
        with database.lock("pairing"):
            owner = _owner(files) or _claim(files, database, identity)
    if owner != identity:
        raise DpaError(
            f"stores.files holds the files of another database than {database.name}. Correct "
            "stores.database, or give each workspace a prefix of its own."
        )
    return database


def _owner(files: FileStore) -> bytes | None:
    try:
        with files.open(_OWNER) as file:
            return file.read() or None
    except FileNotFoundError:
        return None


def _claim(files: FileStore, database: Database, identity: bytes) -> bytes:
    if holds_data(database):
        raise DpaError(f"stores.files lacks {_OWNER}, so it is not where {database.name} has its files.")
    with files.create(_OWNER) as file:
        file.write(identity)
    return identity
