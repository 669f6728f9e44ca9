"""How a refused resume names a change."""

from rigbench.controller.resuming import differences


def test_a_change_in_the_middle_of_a_long_command_is_shown():
    then, now = ({"command": f"{'a ' * 200}{flag}{' z' * 200}"} for flag in ("--bacth", "--batch"))
    (line,) = differences(then, now)
    was, is_now = line.split(", is now ")
    assert ("--bacth" in was, "--batch" in is_now, len(line) < 300) == (True, True, True)
