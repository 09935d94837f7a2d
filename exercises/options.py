"""Command-line options that configure a story."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from exercises.story import StoryOptions


def add_story_options(parser: ArgumentParser) -> None:
    parser.add_argument("--map", type=Path, help="An OpenStreetMap extract (.osm, .osm.pbf) for the earthquake.")
    parser.add_argument("--teams", type=int, help="How many teams work the earthquake: 8 to 40.")


def parse_story_options(arguments: dict[str, Any]) -> StoryOptions:
    return StoryOptions(arguments["map"], arguments["teams"], arguments.get("swarm", False))
