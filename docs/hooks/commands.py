"""The reference of the commands, from the parser that reads them."""

import html
import re
from argparse import Action, ArgumentParser

from docs.hooks.markdown import paragraphs, table
from eegdx.cli.parser import command_parsers


def commands() -> str:
    sections = []
    first_with: dict[str, str] = {}
    for name, parser in command_parsers().items():
        # Several commands take the options of a study, which are listed once.
        options = (parser.epilog or "").partition("\nexample:")[0].strip()
        first = first_with.setdefault(options, name)
        if not options:
            more = ""
        elif first == name:
            more = _epilog(options)
        else:
            more = f"It also takes the options of [`{first}`](#{first})."
        sections += [f"## `{name}`", _sentence(parser.description), _usage(parser), _arguments(parser), more]
    return paragraphs(sections)


def _epilog(text: str) -> str:
    """An indented line is an option with its meaning, and the other lines are prose."""
    prose = " ".join(line for line in text.splitlines() if not line.startswith(" "))
    options = re.findall(r"^ +(--\S+ [A-Z]+) +(.*)", text, re.MULTILINE)
    rows = [(f"`{option}`", _sentence(meaning)) for option, meaning in options]
    return paragraphs([_with_code(prose), table(("Option", "Meaning"), rows) if rows else ""])


def _usage(parser: ArgumentParser) -> str:
    positional = [_name(action).upper() for action in parser._actions if not action.option_strings]
    return f"```text\n{' '.join([parser.prog, *positional, '[OPTIONS]'])}\n```"


def _arguments(parser: ArgumentParser) -> str:
    actions = [action for action in parser._actions if action.dest != "help"]
    return table(("Argument", "Meaning"), [(f"`{_spelling(action)}`", _sentence(action.help)) for action in actions])


def _spelling(action: Action) -> str:
    value = _name(action).upper()
    if not action.option_strings:
        return f"{value} ..." if action.nargs == "+" else value
    flag = next(option for option in action.option_strings if option.startswith("--"))
    return flag if action.nargs == 0 else f"{flag} {value}"


def _name(action: Action) -> str:
    return str(action.metavar or action.dest)


def _sentence(text: str | None) -> str:
    return _with_code(f"{text[0].upper()}{text[1:]}.") if text else ""


def _with_code(text: str) -> str:
    """Help text as Markdown, with its options set as code."""
    return re.sub(r"(?<!`)--\w+(\.\w+)*", r"`\g<0>`", html.escape(text, quote=False))
