"""A YAML file or a mapping, as validated and frozen objects."""
