"""A value stays one word, as real shells see it."""

import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.agent.cases import fill_command
from rigbench.model.plan import needs_placeholder
from rigbench.spec.shell_quoting import join_command

SHELLS = [shell for shell in ("sh", "bash") if shutil.which(shell)]
SHOW = "printf '[%s]' "
# A command with V where the value goes, and what it prints.
PLACES = [
    (SHOW + "V", "[V]"),
    (SHOW + "--a=V.b V", "[--a=V.b][V]"),
    (SHOW + "'V' 'a V b'", "[V][a V b]"),
    (SHOW + '"V" "a V b"', "[V][a V b]"),
    (SHOW + """"it's V" 'say "V"' """, """[it's V][say "V"]"""),
    (SHOW + r"""\' V "\" V" """, """['][V][" V]"""),
    (SHOW + '"$(printf %s. V)" "$(printf %s. "V")" "$(printf %s. \'V\')V"', "[V.][V.][V.V]"),
    (SHOW + '"$( (printf a); printf %s. V)"', "[aV.]"),
    (SHOW + '"$(case a in a) printf %s. V;; esac) V"', "[V. V]"),
    (SHOW + '"$(echo a case b) V"', "[a case b V]"),
    (SHOW + '"$((1 << (2))) V" `echo a` V', "[4 V][a][V]"),
    ("x=V; " + SHOW + '"$x" "$xV"', "[V][VV]"),
    ("x=a; " + SHOW + "$xV ${#x} ${unset:-aV} a#V", "[aV][1][aV][a#V]"),
    ("# it's V\n" + SHOW + 'V # say "V', "[V]"),
    (SHOW + "V>&1", "[V]"),
    ("x=a; cat <<END\nit's V $xV.\nEND\n" + SHOW + "V", "it's V aV.\n[V]"),
    ("cat <<-'END' # it's\n\t\"V.\n\tEND\n" + SHOW + "V", '"V.\n[V]'),
]
VALUES = [
    "2",
    "",
    "a b",
    "it's",
    'a "b"',
    "$HOME `id` $(id)",
    "a;b|c&d>e",
    "*",
    "~",
    "\\",
    "a\nb",
    "é#)}",
]


def run(shell, command, folder):
    done = subprocess.run([shell, "-c", command], capture_output=True, cwd=folder, check=True)
    return done.stdout.decode()


def in_every_place(value):
    """One script for all the places, as a shell takes longer to start than to run."""
    commands = [
        join_command(command.split("V"), [[value]] * command.count("V")) for command, _ in PLACES
    ]
    return "\necho\n".join(commands), "\n".join(shown.replace("V", value) for _, shown in PLACES)


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("value", VALUES)
def test_a_value_stays_one_word_wherever_it_stands(shell, value, tmp_path):
    script, expected = in_every_place(value)
    assert run(shell, script, tmp_path) == expected


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.text("'\"\\$`(){}#;&| \n*?[~=az1é", max_size=8))
def test_any_text_stays_one_word(tmp_path_factory, value):
    script, expected = in_every_place(value)
    assert run("sh", script, tmp_path_factory.mktemp("cwd")) == expected


def test_a_list_gives_a_word_for_each_item(cases, tmp_path):
    (case,) = cases(
        "command: " + SHOW + "{{ vars.flags }} {{ vars.none }} {{ 'a' if 0 }} '{{ vars.flags }}'",
        "vars: {flags: [--a, b c, ''], none: []}",
    )
    assert run("sh", case["command"], tmp_path) == "[--a][b c][][--a b c ]"


@pytest.mark.parametrize("written", ["V/m", "'V/m'", '"V/m"', '"$(echo V)/m"'])
def test_the_hosts_path_for_a_needed_output_stays_one_word(written, tmp_path):
    command = join_command((SHOW + written).split("V"), [[needs_placeholder("fit")]])
    filled = fill_command(command, {"fit": "/it's a $path"})
    assert run("sh", filled, tmp_path) == "[/it's a $path/m]"


@pytest.mark.parametrize(
    "written", ["`echo V`", "$((V + 1))", "\\V", '"${a:-V}"', "$'V'", "cat <<E\nV\nE"]
)
def test_where_no_quoting_holds_only_a_plain_value_is_taken(written):
    assert join_command(written.split("V"), [["7"]]) == written.replace("V", "7")
    with pytest.raises(ValueError, match="pass it in `env:`"):
        join_command(written.split("V"), [["$a\nE"]])


def test_a_dollar_before_the_braces_is_pointed_out(refusal, one_workload, cases):
    assert "remove the $" in refusal(one_workload("command: echo ${{ 1 }}"))
    assert cases("command: awk '{print ${{ 2 }} }'")[0]["command"] == "awk '{print $2 }'"
