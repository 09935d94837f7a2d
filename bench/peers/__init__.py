"""The systems that Cordon is benchmarked against."""
