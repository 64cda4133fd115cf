"""The command line: one thin file a command. Each imports its work only when it runs."""
