package cordon

import (
	"errors"
	"io"
)

// StdinPipe returns a pipe to the command's standard input. Wait closes it.
func (c *Cmd) StdinPipe() (io.WriteCloser, error) {
	if c.Stdin != nil || c.run != nil {
		return nil, errors.New("cordon: Stdin is already set, or the command has started")
	}
	reader, writer, err := c.streams.InputPipe()
	if err != nil {
		return nil, err
	}
	c.Stdin = reader
	return writer, nil
}

// StdoutPipe returns a pipe from the command's standard output. Wait closes
// it, so read it to its end first.
func (c *Cmd) StdoutPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stdout) }

// StderrPipe is StdoutPipe for standard error.
func (c *Cmd) StderrPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stderr) }

func (c *Cmd) outputPipe(stream *io.Writer) (io.ReadCloser, error) {
	if *stream != nil || c.run != nil {
		return nil, errors.New("cordon: the stream is already set, or the command has started")
	}
	reader, writer, err := c.streams.OutputPipe()
	if err != nil {
		return nil, err
	}
	*stream = writer
	return reader, nil
}
