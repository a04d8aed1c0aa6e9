"""Sign-balanced selection of the rows worth a forward pass. Imports only torch and numpy."""

from cil_runtime.selection.quotas import quotas_for
from cil_runtime.selection.rows import Selection, select_rows

__all__ = ["Selection", "quotas_for", "select_rows"]
