"""The `utopia` command. Each subcommand parses its arguments and imports what it needs only when it runs."""
