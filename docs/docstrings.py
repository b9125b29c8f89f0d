"""Prepares the docstrings for the API reference."""

import re

import griffe

DOCTEST = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)
# A function or a layer that is named in full, such as `jaxreg.dropout`, becomes a link.
NAME = re.compile(r"(?<!\[)`(jaxreg(?:\.\w+)+)`")


def link(match):
    return f"[{match[0]}][{match[1]}]" if callable(griffe.dynamic_import(match[1])) else match[0]


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.name == "attention_fn":  # A partial, whose docstring is set when it is imported.
            obj.docstring = griffe.Docstring(griffe.dynamic_import(obj.path).__doc__, parent=obj)
        if obj.docstring:
            text = DOCTEST.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
            obj.docstring.value = NAME.sub(link, text)
