"""Pages and forms of the inbox, the decision history and the shift brief."""
