"""CoW Protocol's contracts and formats, with no I/O."""
