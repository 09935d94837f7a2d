"""The compliance exercise: two agents that share only the memory find a breach and fix it with approval."""
