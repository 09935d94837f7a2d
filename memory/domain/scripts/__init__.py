"""An exercise's clock and script position."""
