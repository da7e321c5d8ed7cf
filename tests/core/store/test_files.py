import os

import pytest

from dpa_core.store.local_files import LocalFiles


def access_of_created_and_taken(tmp_path, root):
    files, draft = LocalFiles(root), tmp_path / "draft"
    draft.write_bytes(b"events")
    draft.chmod(0o600)
    with files.create("events/created") as file:
        file.write(b"events")
    files.take("events/taken", draft)
    assert (files.path("events/taken").read_bytes(), draft.exists()) == (b"events", False)
    return [(path.stat().st_gid, path.stat().st_mode) for path in sorted(root.glob("events/*"))]


def test_a_file_that_is_moved_in_has_the_permissions_of_a_new_one(tmp_path):
    created, taken = access_of_created_and_taken(tmp_path, tmp_path / "home")
    assert taken == created


def test_a_file_that_is_moved_into_a_teams_folder_belongs_to_the_team(tmp_path):
    groups = {*(os.getgroups() if os.getuid() else [1, 2])} - {tmp_path.stat().st_gid}
    if not groups:
        pytest.skip("the user is in only one group")
    (root := tmp_path / "home").mkdir()
    os.chown(root, -1, min(groups))
    root.chmod(0o2770)
    created, taken = access_of_created_and_taken(tmp_path, root)
    assert taken == created and taken[0] == min(groups)
