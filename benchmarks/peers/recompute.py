"""The plain way: recompute every table into a new file, check it, and rename it into place."""

import os
import sys
from pathlib import Path

import duckdb

landing, work = os.environ["LANDING"], Path(os.environ["WORKDIR"])
new, live, previous = (work / f"{name}.duckdb" for name in ("new", "warehouse", "previous"))
if sys.argv[1:] == ["undo"]:
    previous.replace(live)
    sys.exit()

new.unlink(missing_ok=True)
with duckdb.connect(new, config={"autoinstall_known_extensions": False}) as db:
    script = Path(__file__).with_suffix(".sql").read_text()
    db.execute(
        script.replace("$landing", landing.replace("'", "''")).replace("$fx_factor", os.getenv("FX_FACTOR", "1"))
    )
if live.exists():
    previous.unlink(missing_ok=True)
    previous.hardlink_to(live)
new.replace(live)
