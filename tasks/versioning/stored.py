"""Past runs' ingested data, by its hash, out of DVC's cache or else its remote."""

import json
from pathlib import Path

from evenodds.tasks.versioning.repository import open_dvc


def fetch_data(root: Path, data_hash: str, folder: Path, images: bool = True) -> bool:
    """Copy the data into `folder`, and say whether all of it was still stored."""
    with open_dvc(root) as repo:

        def copy(digest: str, target: Path) -> bool:
            store = repo.cache.local
            if not store.exists(digest) and repo.config["core"].get("remote"):
                store = repo.cloud.get_remote_odb()
            if not store.exists(digest):
                return False
            target.parent.mkdir(parents=True, exist_ok=True)
            store.fs.get_file(store.oid_to_path(digest), str(target))
            return True

        listing = folder / data_hash
        if not copy(data_hash, listing):
            return False
        files = {entry["relpath"]: entry["md5"] for entry in json.loads(listing.read_bytes())}
        listing.unlink()
        return all(
            copy(digest, folder / name) for name, digest in files.items() if images or not name.startswith("images/")
        )
