package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// askHidden has the terminal raw, so that Ctrl-C cannot leave it with no echo.
func askHidden(prompt string) ([]byte, error) {
	saved, err := term.MakeRaw(0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = term.Restore(0, saved) }()
	fmt.Fprint(os.Stderr, prompt)
	defer fmt.Fprint(os.Stderr, "\r\n")
	const interrupt, endOfFile, backspace, killLine, erase = 3, 4, 8, 21, 127
	var value []byte
	// A paste of many lines may not end in a line end. The value then waits for one.
	for keys := make([]byte, 4096); !bytes.HasSuffix(value, []byte("\n")) || isPasting(); {
		size, err := os.Stdin.Read(keys)
		if err != nil || bytes.IndexByte(keys[:size], interrupt) >= 0 {
			return nil, errors.New("nothing was stored")
		}
		for _, key := range bytes.ReplaceAll(keys[:size], []byte("\r\n"), []byte("\n")) {
			switch key {
			case '\r', endOfFile:
				value = append(value, '\n')
			case backspace, erase:
				_, last := utf8.DecodeLastRune(value)
				value = value[:len(value)-last]
			case killLine:
				value = nil
			default:
				value = append(value, key)
			}
		}
	}
	return value, nil
}

// isPasting reports whether more keys follow a line end at once, or are waiting. Left unread, those would run in the shell.
func isPasting() bool {
	const patience = 100 // milliseconds
	ready, err := unix.Poll([]unix.PollFd{{Events: unix.POLLIN}}, patience)
	return ready > 0 || (errors.Is(err, unix.EINTR) && isPasting())
}
