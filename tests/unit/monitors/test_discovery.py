import pytest

from rigbench import monitors
from rigbench.errors import InputError


def test_each_file_that_is_no_helper_is_a_monitor():
    assert {"pcm", "sysstat", "top"} <= set(monitors.NAMES)
    for name in monitors.NAMES:
        assert callable(monitors.create(name).start)


def test_an_unknown_name_gets_the_choices():
    with pytest.raises(InputError, match=r"no monitor 'base'; choose from .*sysstat"):
        monitors.create("base")
