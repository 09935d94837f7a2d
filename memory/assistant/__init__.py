"""Built-in agents, driven by a language model or by rules if none is available. They have no extra privileges."""
