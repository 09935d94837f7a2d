"""The inbox: open approvals and alerts, and the forms that decide them."""
