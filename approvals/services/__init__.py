"""Use cases that load the data of the inbox, the decision history and the shift brief."""
