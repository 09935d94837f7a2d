"""The earthquake exercise: a day of urban search and rescue on real map data."""
