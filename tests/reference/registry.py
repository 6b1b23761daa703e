"""Each verb's definition, with a function that makes random options for it, or None where a table suits none."""

DEFINITIONS = {}
RANDOM_OPTIONS = {}


def defines(verb, random_options):
    def register(definition):
        DEFINITIONS[verb], RANDOM_OPTIONS[verb] = definition, random_options
        return definition

    return register
