package verify

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/creack/pty"
)

// endOfRun follows a run's output on a terminal, to show that all of it has been read.
const endOfRun = "the run has ended\n"

// console collects the output of one run. The zero value has no terminal, and gives no input.
type console struct {
	buffer   bytes.Buffer
	terminal *os.File
	// shown gets all that reached the terminal.
	shown chan string
}

func (at *site) newConsole(a attempt) (*console, error) {
	if !a.Terminal {
		return new(console), nil
	}
	master, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	at.closers = append(at.closers, master.Close, slave.Close)
	c := &console{terminal: slave, shown: make(chan string, 1)}
	go func() {
		var text string
		for lines := bufio.NewScanner(master); lines.Scan(); {
			text += strings.TrimRight(lines.Text(), "\r") + "\n"
			if all, isOver := strings.CutSuffix(text, endOfRun); isOver {
				c.shown <- all
				return
			}
		}
	}()
	return c, nil
}

// ends returns the run's streams. A terminal is the input too, as no query passes to one whose keys go elsewhere.
func (c *console) ends() (io.Reader, io.Writer) {
	if c.terminal == nil {
		return nil, &c.buffer
	}
	return c.terminal, c.terminal
}

// output returns what the run wrote, once it has ended.
func (c *console) output() (string, error) {
	if c.terminal == nil {
		return c.buffer.String(), nil
	}
	if _, err := c.terminal.WriteString(endOfRun); err != nil {
		return "", err
	}
	select {
	case text := <-c.shown:
		return text, nil
	case <-time.After(patience):
		return "", errors.New("the terminal could not be read")
	}
}
