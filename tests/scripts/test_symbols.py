"""Of two static libraries that define a name, the linker takes the first, without a word."""

from collections import defaultdict

from harness import PUKU_BUILD
from harness.programs import run

LAYERS = "base model rpc storage raft lake client server tserver master tools"


def test_no_two_files_of_the_product_define_one_name() -> None:
    objects = [path for layer in LAYERS.split() for path in (PUKU_BUILD / layer).rglob("*.a")]
    homes = defaultdict(set)
    for line in run(["nm", "-AP", "--defined-only", "--extern-only", *objects]).stdout.splitlines():
        home, name, kind = line.split()[:3]
        if kind in "TDBR":
            homes[name].add(home.removeprefix(f"{PUKU_BUILD}/"))
    assert "tablet_apply" in homes
    assert {name: found for name, found in homes.items() if len(found) > 1} == {}
