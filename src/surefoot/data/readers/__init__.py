"""From what a user gives as data to a `Corpus`."""
