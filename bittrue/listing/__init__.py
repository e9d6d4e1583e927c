"""Running a GPU listing, whoever wrote it: `bittrue run`."""
