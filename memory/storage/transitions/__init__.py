"""Lists the changes of slots' leaders in order, from the slots' histories or from the log."""
