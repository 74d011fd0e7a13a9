"""Table schemas of format 3."""

from typing import Any

# Format 3 took each of these for a missing label, in any table, unless it was one of the labels.
_MISSING_WORDS = "NA N/A n/a NaN nan NULL null <NA> NaT #N/A ? ***"


def schema_from_format_3(content: dict[str, Any]) -> dict[str, Any]:
    """A schema's JSON, in which each category lists the words that mark its missing cells."""
    columns = [dict(column) for column in content["columns"]]
    for column in columns:
        if column["kind"] == "category":
            words = _MISSING_WORDS.split()
            column["missing_words"] = [word for word in words if word not in column["labels"]]
            column["declared"] = "categories" in column
    return content | {"columns": columns}
