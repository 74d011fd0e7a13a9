"""The metadata is in setup.cfg. This clears the way for an install over release 0.2.0 or earlier.

Those kept compiled kernels inside the installed package. pip leaves them behind, and Python then
imports their folder in place of an editable install, before any code of ours could mend it.
"""

import contextlib
import os
import shutil
import site
import sysconfig
from pathlib import Path

from setuptools import setup

for site_packages in sysconfig.get_path("purelib"), site.getusersitepackages():
    for cache in list(Path(site_packages).glob("spacefill/**/__pycache__")):
        shutil.rmtree(cache, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.removedirs(cache.parent)  # Only those that are now empty.

setup()
