#!/usr/bin/fish
# Prints what fish offers at the end of a command line, with the completions that are installed.
complete --do-complete $argv[1]
