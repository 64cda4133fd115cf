"""The options, their checks and the built-in recipes."""
