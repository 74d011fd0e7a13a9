"""A trainer's settings as options, in groups."""

import dataclasses
from typing import Any

import cloup

from spacefill.spec.fields import Settings

from .options import Decorator, option_for, several

# Each of these settings opens a topic, and those declared after it belong to it.
TOPICS = {
    "seconds": "Repeating a timed run",
    "activation": "The network",
    "holdout": "Rows to set aside",
    "validation": "Rows to set aside",
    "objective": "The objective",
    "loss": "The objective",
    "steps": "The optimiser",
    "mutation_size": "Mutation",
    "rank_height": "Selection",
    "tree_depth": "Mating",
    "polish": "Gradient steps",
    "islands": "Islands",
}
# These apply only when the data is a function, which a command line cannot give.
API_ONLY = ("samples",)


def by_topic(settings: type[Settings]) -> dict[str, list[dataclasses.Field[Any]]]:
    """The settings under their topics, "Everyday" first."""
    fields = {field.name: field for field in dataclasses.fields(settings)}
    topics, topic = {"Everyday": [fields[name] for name in settings.EVERYDAY]}, ""
    for name, field in fields.items():
        topic = TOPICS.get(name, topic)
        if name not in settings.EVERYDAY:
            topics.setdefault(topic, []).append(field)
    return dict(sorted(topics.items(), key=lambda item: item[0] == TOPICS["seconds"]))


def settings_options(settings: type[Settings]) -> tuple[Decorator, Decorator]:
    """The everyday settings' options, and a group of options for each other topic."""
    topics = {
        topic: several(*(option_for(field) for field in fields if field.name not in API_ONLY))
        for topic, fields in by_topic(settings).items()
    }
    everyday = topics.pop("Everyday")
    return everyday, several(*(cloup.option_group(*topic) for topic in topics.items()))
