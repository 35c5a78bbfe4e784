package console

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Confirm asks a question that is answered with yes or no. The default is no.
func Confirm(question string) bool {
	fmt.Fprint(os.Stderr, question+" [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

// BulkInput returns standard input, set up for large amounts of data. A larger pipe lets its writer go on while
// Cordon works on a chunk.
func BulkInput() io.Reader {
	const setPipeSize, size = 1031, 1 << 20 // F_SETPIPE_SZ
	if runtime.GOOS == "linux" {
		_, _ = unix.FcntlInt(Stdin, setPipeSize, size)
	}
	return bufio.NewReaderSize(struct{ io.Reader }{os.Stdin}, size/8)
}

// ReadSecret asks for a value without echo if standard input is a terminal. Otherwise it reads up to limit bytes.
func ReadSecret(prompt string, limit int64) ([]byte, error) {
	if term.IsTerminal(Stdin) {
		return askHidden(prompt)
	}
	return io.ReadAll(io.LimitReader(os.Stdin, limit))
}

// askHidden puts the terminal in raw mode and handles the keys itself, so that Ctrl-C cannot leave the echo off.
func askHidden(prompt string) ([]byte, error) {
	saved, err := term.MakeRaw(Stdin)
	if err != nil {
		return nil, err
	}
	defer func() { _ = term.Restore(Stdin, saved) }()
	fmt.Fprint(os.Stderr, prompt)
	defer fmt.Fprint(os.Stderr, "\r\n")
	const interrupt, endOfFile, backspace, killLine, erase = 3, 4, 8, 21, 127
	var value []byte
	keys := make([]byte, 4096)
	// A paste of many lines may not end in a line end. The loop then waits for the user to press Enter.
	for !bytes.HasSuffix(value, []byte("\n")) || isPasting() {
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

// isPasting reports whether more keys are waiting, or follow a line end at once. If the rest of a paste were left
// unread, the user's shell would run it.
func isPasting() bool {
	const patience = 100 // milliseconds
	ready, err := unix.Poll([]unix.PollFd{{Fd: Stdin, Events: unix.POLLIN}}, patience)
	return ready > 0 || (errors.Is(err, unix.EINTR) && isPasting())
}
