"""A comparison of five write policies for a shared record, on the same simulated days."""
