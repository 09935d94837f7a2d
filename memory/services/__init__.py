"""Application services: the use cases that pages, the API and background tasks call.

Each use case is a typed function that takes a `Caller` first and checks its role once.
"""
