from dpa_core.store.database import Database
from dpa_core.store.files import FileStore


class EventStore:
    def __init__(self, database: Database, files: FileStore) -> None: ...
