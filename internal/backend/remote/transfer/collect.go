package transfer

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/landing"
)

// Report takes the messages that init would send about the same changes.
type Report = landing.Report

// Changes are what a command did in its copy. They are in the state directory, and have yet to touch the workspace.
type Changes struct {
	*Original
	run    journal.Run
	report Report
	spool  spool
	// steps has one step for each changed path.
	steps map[string]step
	// isPartial means that a file was too much to bring back.
	isPartial bool
}

// Collect reads what SendChangesAt wrote. It keeps nothing if the stream is cut short, or holds more than a command
// could have done.
func (o *Original) Collect(from io.Reader, run journal.Run, report Report) (*Changes, error) {
	c := &Changes{
		Original: o, run: run, report: report, spool: spool{run: run},
		steps: map[string]step{},
	}
	err := c.read(bufio.NewReaderSize(from, bufferSize))
	if err == nil {
		err = c.checkTree()
	}
	if err != nil {
		c.discard()
		return nil, err
	}
	return c, nil
}

func (c *Changes) discard() {
	_ = c.spool.file.Close()
	_ = hostfs.RemoveAll(c.run.IncomingDir()) // or the next run does
}

func (c *Changes) read(in io.Reader) error {
	var spent, others budget
	for buffer := make([]byte, bufferSize); ; {
		r, err := readRecord(in)
		if err != nil || r.verb == end {
			return err
		}
		if r.verb == put {
			err = spent.spend(r.path, r.size)
		} else {
			err = others.spend(r.path, 0)
		}
		_, isRepeated := c.steps[r.path]
		switch {
		case err != nil:
			return fmt.Errorf("they come to %w", err)
		case r.verb == heartbeat:
		case r.verb == made || isRepeated:
			return fmt.Errorf("%.200q is out of turn", r.path)
		case !c.places.isWritable(r.path):
			return fmt.Errorf("%.200q is not writable", r.path)
		case r.verb == conflict:
			c.contest(r.path)
		case r.verb == leftOut:
			c.isPartial = c.isPartial || canTravel(r.mode)
			c.report.Notice(whyLeftOut(r))
		default:
			if err := c.take(r, in, buffer); err != nil {
				return err
			}
		}
	}
}

func whyLeftOut(r record) string {
	if !canTravel(r.mode) {
		return fmt.Sprintf("%.1000s is not copied back, as it is a special file", r.path)
	}
	return fmt.Sprintf("%.1000s is not copied back, as it would take the changes %v", r.path, errTooMuch)
}

func (c *Changes) take(r record, in io.Reader, buffer []byte) (err error) {
	s := step{path: r.path, was: c.sent[r.path], modified: r.modified, offset: c.spool.size, size: r.size}
	s.isPrivate = c.places.isPrivate(r.path)
	if r.verb == put {
		s.to, err = stateOf(r, noEOFReader{in}, &c.spool, buffer)
	}
	c.steps[r.path] = s
	return err
}

// noEOFReader takes the end of a stream for an error.
type noEOFReader struct{ io.Reader }

func (u noEOFReader) Read(data []byte) (int, error) {
	size, err := u.Reader.Read(data)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return size, err
}

// checkTree refuses changes that no file system with the plan's mounts could have come to.
func (c *Changes) checkTree() error {
	for name, s := range c.steps {
		folder, isChanged := c.steps[parent(name)]
		if !isChanged {
			folder.to = c.sent[parent(name)]
		}
		isTop := c.places.mounts.IsMountPoint(name)
		isDisplaced := kindOf(s.to.mode) != kindOf(s.was.mode) || (kindOf(s.to.mode) == unix.S_IFLNK && s.to != s.was)
		switch {
		case !s.was.exists() && (isTop || !s.to.exists()):
			return fmt.Errorf("%.200q was never sent", name)
		case s.was.exists() && c.places.isFixed(name) && isDisplaced:
			return fmt.Errorf("%.200q must stay in its place", name)
		case s.to.exists() && !isTop && !folder.to.isDir():
			return fmt.Errorf("%.200q does not lie in a folder", name)
		}
	}
	return nil
}

// spool holds the contents, one after another. It makes no file until it must.
type spool struct {
	run  journal.Run
	file *os.File
	size int64
}

func (s *spool) Write(data []byte) (size int, err error) {
	if s.file == nil {
		err = s.run.ExpectIncoming()
		if err == nil {
			//nolint:forbidigo // the folder is in Cordon's state directory
			s.file, err = os.OpenFile(path.Join(s.run.IncomingDir(), spoolFile), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		}
	}
	if err == nil {
		size, err = s.file.Write(data)
		s.size += int64(size)
	}
	return size, err
}
