"""What a template captures is plain text, as in Jinja2; in a command, values still stay text."""

import json
import subprocess

import jinja2
import pytest

from rigbench.errors import InputError

NASTY = "é 'b\";\n$(echo c) <d>"
NAMES = {"n": 64, "word": "Ab-c", "text": NASTY, "tree": [["a", [["b", []]]], ["c", []]]}
PARAMS = "params: " + json.dumps({key: NAMES[key] for key in ("n", "word", "text")})
VARS = "vars: " + json.dumps({"tree": NAMES["tree"], "unset": None, "flags": ["a b", "c"]})
SHOW = "printf '[%s]' "


def block(body, name="x"):
    return f"{{% set {name} %}}{body}{{% endset %}}"


def macro(signature, body):
    return f"{{% macro {signature} %}}{body}{{% endmacro %}}"


def filtered(filters, body):
    return f"{{% filter {filters} %}}{body}{{% endfilter %}}"


@pytest.mark.parametrize(
    "template",
    [
        block("{{ n }}") + "{{ x | int * 2 }} {{ x | length }} {{ x[0] }} {{ x + '0' }}",
        block("{{ n }}") + "{{ 'yes' if x == '64' }} {{ 'yes' if x in ['64'] }} {{ x | float }}",
        block("{{ n }}") + "{{ {'64': 'found'}[x] }} {{ x.isdigit() | int }} {{ x.zfill(4) }}",
        block("{{ '' }}") + "{{ 'some' if x else 'none' }}",
        block("a {{ text }}") + "{{ x | upper }} {{ x | tojson }} {{ x.split() | length }}",
        block(block("{{ n }}", "y") + "{{ y | int + 1 }}") + "{{ x | int + 1 }}",
        "{% set x | int %}{{ n }}{% endset %}{{ x + 1 }}",
        "{% set x | trim | reverse %} {{ n }}{{ word }} {% endset %}{{ x }}",
        "{% set ns = namespace() %}" + block("{{ n }}", "ns.x") + "{{ ns.x | int }}",
        macro("half(x)", "{{ x // 2 }}")
        + "{{ half(half(n) | int) | int }} {{ half(n) + half(n) }}",
        macro("f(x)", "{{ 1 if x < 2 else x * f(x - 1) | int }}") + "{{ f(5) }}",
        macro("m()", "<{{ caller(n) | int + 1 }}>") + "{% call(x) m() %}{{ x }}{% endcall %}",
        macro("m()", "{{ n }}{{ caller() }}")
        + block("{% call m() %}{{ n }}{% endcall %}")
        + "{{ x | int + 1 }}",
        macro("m()", "{{ varargs[0] }}{{ kwargs.k }}{{ caller() }}{{ host.rack }}")
        + "{% call m(1, k=2) %}3{% endcall %}",
        "{% for a, b in vars.tree recursive %}{{ a }}{{ loop(b) | length }}{% endfor %}",
        "{% block b %}{{ n }}{% endblock %} {{ self.b() | int + 1 }}",
        *(
            filtered(filters, " a {{ n }} {{ word }} {{ text }} ")
            for filters in (
                "upper",
                "title",
                "trim | reverse",
                "center(60)",
                "truncate(12)",
                "length | string",
                "replace('\"', 'q') | replace('a 6', word)",
                "replace(*['a', text], **{'count': 1})",
                "indent(width=n // 32)",
                "urlencode",
                "tojson",
            )
        ),
        block(filtered("lower", "A{{ word }}")) + "{{ x | length }}{{ x }}",
        "{% autoescape true %}" + block("<{{ text }}") + "{{ x }}{{ text }}{% endautoescape %}",
    ],
)
def test_captured_output_is_what_plain_jinja2_gives(cases, template):
    host = {"rack": 4}
    (case,) = cases(f"{PARAMS}\nenv: {{V: {json.dumps(template)}}}", VARS, host=host)
    assert case["env"]["V"] == jinja2.Template(template).render(NAMES, vars=NAMES, host=host)


@pytest.mark.parametrize(
    ("template", "shown"),
    [
        (block("a {{ text }}") + SHOW + "{{ x }} '{{ x | upper }}'", "[a V][A U]"),
        (macro("m(x)", "a {{ x }}") + SHOW + "{{ m(text) }}", "[a V]"),
        (
            macro("m()", SHOW + "{{ text }} {{ caller() }}; echo")
            + "{% call m() %}a {{ text }}{% endcall %}",
            "[V][a V]\n",
        ),
        (SHOW + "{% call text.format() %}{% endcall %}", "[V]"),
        (
            SHOW + "{% for x in [0] recursive %}{{ text }} {{ loop([1]) if not x }}{% endfor %}",
            "[V][V ]",
        ),
        (SHOW + filtered("upper", "a {{ text }} {{ vars.flags }}"), "[A][U][A B][C]"),
        (filtered("replace('\\n', ' ')", SHOW + "\na\n{{ word }}; echo"), "[a][Ab-c]\n"),
        (filtered("replace('X', text)", SHOW + "a X {{ 'X' }}"), "[a][V][V]"),
        (filtered("format(text)", "printf [%%s] a %s"), "[a][V]"),
        (filtered("center(60)", SHOW + "a {{ n }}"), "[a][64]"),
        (SHOW + filtered("reverse", "{{ text }}"), f"[{NASTY[::-1]}]"),
        (block("{{ vars.unset }}") + SHOW + "a {{ x if vars.unset }}", "[a]"),
    ],
)
def test_a_value_in_captured_output_stays_one_word(cases, template, shown):
    (case,) = cases(f"{PARAMS}\ncommand: {json.dumps(template)}", VARS)
    printed = subprocess.run(["sh", "-c", case["command"]], capture_output=True, check=True).stdout
    assert printed.decode() == shown.replace("V", NASTY).replace("U", NASTY.upper())


@pytest.mark.parametrize(
    ("template", "words"),
    [
        (filtered("center(90)", "echo {{ text }}"), "filter the value alone"),
        (filtered("replace('X', text) | reverse", "X ohce"), "filter the value alone"),
        (filtered("nope", "echo"), "No filter named 'nope'"),
        (block("{{ vars.unset }}") + "echo {{ x | trim }}", "is empty"),
    ],
)
def test_what_cannot_be_kept_as_text_is_refused(cases, template, words):
    with pytest.raises(InputError, match=words):
        cases(f"{PARAMS}\ncommand: {json.dumps(template)}", VARS)
