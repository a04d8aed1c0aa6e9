"""The folders that a generator was started in, which Ray's workers have to be told."""

import os
import sys
from typing import NamedTuple


class Origin(NamedTuple):
    """The driver's working directory and, if its workers are on a private Ray, its HOME."""

    directory: str
    home: str | None = None

    def enter(self) -> None:
        """Let this process find the plug-ins, files and credentials that the driver finds."""
        if self.home is not None:
            os.environ["HOME"] = self.home
            os.chdir(self.directory)
        # Last on the path, so that a file there never stands in for an installed module.
        if self.directory not in sys.path:
            sys.path.append(self.directory)
