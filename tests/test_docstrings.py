"""Every public function and layer has a whole entry in the reference."""

import inspect
import re

import flax.linen as nn
import pytest
from flax import nnx

import jaxreg
from docs import pages

HOMES = [jaxreg, *(getattr(jaxreg, name) for name in pages.MODULES)]
PUBLIC = {f"{home.__name__}.{name}": getattr(home, name) for home in HOMES for name in home.__all__}
FUNCTIONS = [name for name, value in PUBLIC.items() if inspect.isfunction(value)]
LAYERS = [
    name
    for name, value in PUBLIC.items()
    if inspect.isclass(value) and issubclass(value, nn.Module | nnx.Module)
]
# The other packages also hold tools that no paper introduced, such as `flip` and `k_fold`.
FROM_PAPERS = {"noise", "normalization", "losses", "optim", "linen", "nnx"}


def described(text):
    return {
        name
        for names in re.findall(r"(?m)^    ([\w*, ]+):", text)
        for name in re.findall(r"\w+", names)
    }


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_describes_each_argument_and_its_result(name):
    text, signature = inspect.getdoc(PUBLIC[name]), inspect.signature(PUBLIC[name])
    assert set(signature.parameters) - described(text) == set()
    assert "\nReturns:\n" in text or signature.return_annotation is None


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_describes_its_arguments(name):
    assert described(PUBLIC[name].__doc__ and inspect.getdoc(PUBLIC[name]))


@pytest.mark.parametrize("name", FUNCTIONS + LAYERS)
def test_there_is_an_example_and_a_link_to_the_paper(name):
    text, package = inspect.getdoc(PUBLIC[name]), PUBLIC[name].__module__.split(".")[1]
    assert "\n>>> " in text
    assert "https://" in text or package not in FROM_PAPERS
