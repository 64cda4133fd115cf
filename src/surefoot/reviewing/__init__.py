"""The page of `surefoot review`: a local server, and in static/ what the browser runs."""
