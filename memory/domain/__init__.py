"""The domain layer: pure business rules, with no database, clock or randomness.

Each subpackage is one feature. Its `records.py` defines stored state, `changes.py` defines the logged changes and how
they update that state, and its other modules hold the rules that decide which changes to record.

Times are milliseconds since 1970. No record holds a user's value or note: those stay with their event, and a record has
the value's key and its index in the event's texts.
"""
