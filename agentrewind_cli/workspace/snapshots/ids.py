"""The ids of contents. They are git's own blob ids, so that a clone can find a content among git's objects."""

import hashlib

CHUNK_SIZE = 1 << 20
"""A larger file is read and stored in chunks, so that a small change to it stores little."""


def blob_id(data: bytes) -> str:
    (hasher := blob_hasher(len(data))).update(data)
    return hasher.hexdigest()


def blob_hasher(size: int) -> "hashlib._Hash":
    return hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
