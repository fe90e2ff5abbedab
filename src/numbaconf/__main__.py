import os
import sys

# -m puts the working directory first, where a file such as click.py would be run.
if not sys.flags.safe_path and sys.path[0] != os.path.dirname(os.path.dirname(__file__)):
    del sys.path[0]

from numbaconf.cli import main

main(prog_name="python -m numbaconf")
