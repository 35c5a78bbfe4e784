#!/bin/zsh -f
# Prints the last word of a command line after Tab, with the completions that are installed. Zsh completes only at a terminal.
zmodload zsh/zpty
zpty shell TERM=dumb timeout --foreground 60 zsh -f -i
zpty -w shell 'autoload compinit; compinit -D -u; tell() { print "word=${${(z)BUFFER}[-1]}="; exit }; zle -N tell; bindkey "^T" tell; print ready$?'
zpty -r shell seen '*ready0*'
zpty -w -n shell "$1"$'\t\C-t'
zpty -r shell seen '*word=[a-z]*=*' && print -r -- ${${seen##*word=}%%=*}
zpty -d shell
