import sys
import tempfile
from pathlib import Path

from demo import tour
from harness import PUKU_BUILD, Cluster

try:
    with (
        tempfile.TemporaryDirectory(prefix="demo-", dir=PUKU_BUILD) as folder,
        Cluster(Path(folder), master_flags=tour.master_flags(Path(folder))) as cluster,
    ):
        tour.say(f"Started a master at {cluster.master_addresses} and three tablet servers.\n")
        tour.run(cluster)
except KeyboardInterrupt:
    sys.exit(130)
tour.say("\nThe cluster is stopped and its files are gone. `puku cluster start` runs one to keep.")
