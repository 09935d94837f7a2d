"""Shorthands for remembering and recalling over HTTP."""


def remember(client, text, **fields):
    """Store a memory, and return the response with its fact's id as `id`."""
    response = client.post_json("/memories", text=text, **fields)
    return response | {"id": response["fact"]}


def recall_items(client, question, **query):
    return client.get_json("/recall", q=question, **query)["items"]


def recall_texts(client, question, **query):
    return [item["text"] for item in recall_items(client, question, **query)]
