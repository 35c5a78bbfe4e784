#!/bin/bash
# Prints what bash offers at the end of a command line, with the completions that are installed.
# shellcheck source=/dev/null
. /usr/share/bash-completion/bash_completion
read -ra COMP_WORDS <<<"$1"
COMP_LINE=$1 COMP_POINT=${#1} COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_completion_loader cordon
[[ $(complete -p cordon) =~ -F\ ([^ ]+) ]] || exit 1
"${BASH_REMATCH[1]}" cordon "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}" 2>/dev/null # compopt minds that no key was pressed
printf '%s\n' "${COMPREPLY[@]}"
