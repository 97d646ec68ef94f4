"""Every public class, method and function has full numpydoc."""

import inspect
import re

import pytest

import svmtune
import svmtune.report


def public_objects():
    """Each public class and function, and the methods that svmtune gives the classes."""
    found = {}
    for module in (svmtune, svmtune.images, svmtune.report):
        for thing in filter(callable, (getattr(module, name) for name in module.__all__)):
            found[thing.__name__] = thing
            methods = inspect.getmembers(thing, inspect.isfunction)
            for name, method in methods if inspect.isclass(thing) else ():
                if name[0] != "_" and method.__module__.startswith("svmtune"):
                    found[f"{thing.__name__}.{name}"] = method
    return found


PUBLIC = public_objects()


def section(docstring, title):
    """A numpydoc section's entries: the heading and the description of each."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.M)
    found = dict(zip(parts[1::2], parts[2::2], strict=True)).get(title, "")
    return re.findall(r"^(\S.*)\n?((?:(?: .*)?\n)*(?: .*)?)", found, re.M)


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_has_a_type_and_a_description(name):
    thing = PUBLIC[name]
    docstring = inspect.getdoc(thing) or ""
    assert docstring.partition("\n\n")[0].endswith("."), "It needs a summary."
    assert not re.search(r"^\{\w+\}$", docstring, re.M), "A placeholder was left."
    is_warning = inspect.isclass(thing) and issubclass(thing, Warning)
    parameters = {} if is_warning else inspect.signature(thing).parameters
    documented = []
    for heading, description in section(docstring, "Parameters"):
        names, _, kind = heading.partition(" : ")
        assert description.strip(), f"{names} has no description."
        assert kind or names.startswith("*"), f"{names} has no type."
        documented += [each.lstrip("*") for each in names.split(", ")]
    assert sorted(documented) == sorted(parameters.keys() - {"self"})
    if inspect.isfunction(thing) and thing.__annotations__.get("return") is not None:
        assert section(docstring, "Returns")
