"""What each command does once `clconv.cli` has collected its arguments."""
