"""Prepares the docstrings for the API reference."""

import re

import griffe

DOCTEST = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.name == "attention_fn":  # A partial, whose docstring is set when it is imported.
            obj.docstring = griffe.Docstring(griffe.dynamic_import(obj.path).__doc__, parent=obj)
        if obj.docstring:
            obj.docstring.value = DOCTEST.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
