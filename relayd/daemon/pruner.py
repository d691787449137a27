"""Runs `prune` once, as a process of its own: `python -m relayd.daemon.pruner DIR MAX_AGE_S MAX_BYTES`.

On a thread, sorting the files of 30,000 matches held the interpreter, and so every tick, for 140 ms.
"""

import sys
import time
from pathlib import Path

from relayd.daemon.pruning import prune

if __name__ == "__main__":
    folder, max_age_s, max_bytes = sys.argv[1:]
    pruned = prune(Path(folder), max_age_s=float(max_age_s), max_bytes=int(max_bytes), now=time.time())
    print(pruned.files, pruned.size_bytes)
