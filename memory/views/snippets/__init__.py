"""The Connect page's snippets for one token. Each snippet escapes its values for its own language."""
