"""From whatever the user has to labelled, split samples."""
