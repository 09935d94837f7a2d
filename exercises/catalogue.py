"""The built-in stories and their neighbour stories, by name."""

from exercises.compliance.script import COMPLIANCE_STORY
from exercises.earthquake.script import EARTHQUAKE_STORY
from exercises.incident.script import INCIDENT_STORY

STORIES = {story.name: story for story in [EARTHQUAKE_STORY, INCIDENT_STORY, COMPLIANCE_STORY]}
NEIGHBOUR_STORIES = {story.neighbour.name: story.neighbour for story in STORIES.values() if story.neighbour}
