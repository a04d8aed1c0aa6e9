"""Pure decisions: from what was observed, and the time, to a status and what to do next."""
