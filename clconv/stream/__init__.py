"""Jobs that need not fit in memory: convolutions, filters and transposes, a block at a time."""
