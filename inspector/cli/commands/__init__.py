"""One module per command, each with a click `command` that defers its heavy imports."""
