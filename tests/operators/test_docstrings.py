"""Every public function is a real `def`, whose docstring's example is right."""

import doctest
import inspect

import numpy as np
import pytest

import vkops
from vkops.operators import BACKWARDS, OPERATORS


@pytest.mark.parametrize(
    "operator", [*OPERATORS.values(), *BACKWARDS.values()], ids=lambda o: o.name
)
def test_example(operator):
    function = eval(f"vkops.{operator.name}")
    assert function is operator.function
    assert function.__name__ == operator.name.rpartition(".")[2]
    assert "def " in inspect.getsource(function)
    assert "self" not in inspect.signature(function).parameters
    names = {"np": np, "vkops": vkops}
    test = doctest.DocTestParser().get_doctest(function.__doc__, names, operator.name, None, 0)
    results = doctest.DocTestRunner().run(test)
    assert (results.failed, results.attempted > 0) == (0, True)
