# shellcheck shell=bash
# Bash completion for lamina. It asks the program, so it knows every command and flag.

_lamina() {
  local program=${COMP_WORDS[0]} word=${COMP_WORDS[COMP_CWORD]} choices=
  if ((COMP_CWORD == 1)); then
    choices="--help --version $("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p')"
  elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == --device ]]; then
    choices="auto cpu gpu"
  elif [[ $word == -* ]]; then
    choices=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -Eo '^ +(-[a-z], *)?--[a-z-]+' | grep -Eo -- '--[a-z-]+')
  elif [[ ${COMP_WORDS[1]} == layers ]]; then
    choices=$("$program" layers | cut -d' ' -f1)
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _lamina lamina
