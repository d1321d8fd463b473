"""The archive's completions, in the shells that they are for."""

import subprocess

import pytest
from support.harness import needs

# Each prints what the shell offers for the line in $LINE.
SCRIPTS = {
    "bash": """
        source share/bash-completion/completions/fgc
        COMP_WORDS=($LINE) COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _fgc
        echo ${COMPREPLY[@]}
    """,
    "fish": 'source share/fish/vendor_completions.d/fgc.fish; complete -C "$LINE" | cut -f1',
    # Zsh completes only on a terminal. There Ctrl-X puts every match on the line, and `fgc` writes them down.
    "zsh": r"""
        zmodload zsh/zpty
        zpty shell zsh -f
        zpty -w shell 'fpath=($PWD/share/zsh/site-functions $fpath); autoload compinit; compinit -u -D'
        zpty -w shell 'all() { _main_complete; compstate[insert]=all }; zle -C all complete-word all; bindkey ^X all'
        zpty -w shell 'bindkey -rp ^X; fgc() { print -r -- ${@:$((${#${=LINE}} - 1))} >offered; exit }; echo set""up'
        zpty -r shell text '*setup*'
        zpty -w shell $LINE$'\C-x'
        zpty -r shell >/dev/null
        cat offered
    """,
}


@pytest.mark.usefixtures("archive")
@pytest.mark.parametrize("shell", [pytest.param(shell, marks=needs(shell)) for shell in SCRIPTS])
def test_commands_flags_and_choices_are_offered(shell, monkeypatch):
    def offered(line):
        monkeypatch.setenv("LINE", line)
        return subprocess.check_output([shell, "-c", SCRIPTS[shell]], text=True, timeout=60).split()

    assert offered("fgc tr") == ["train"]
    assert offered("fgc compile --emit") == ["--emit-source"]
    choices = ["adam", "adamw", "adagrad"]  # Only bash keeps the help's order.
    assert offered("fgc train --optimizer ad") == (choices if shell == "bash" else sorted(choices))
