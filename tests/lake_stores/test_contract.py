"""The contract of lake/store/objects.h, on real servers."""

from harness import PUKU_BUILD
from harness.object_stores import ObjectStore
from harness.programs import run


def test_the_store_keeps_the_contract(remote: ObjectStore) -> None:
    env = {**remote.env, "PUKU_PAGE_ENTRIES": str(remote.page_entries)}
    run([PUKU_BUILD / "tests/bin/objects_contract_test", f"{remote.root}/contract"], env=env)
