package seatbelt

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// logPatience bounds each of a run's two waits for the log.
	logPatience = 300 * time.Millisecond
	// maxDenials is just over what the supervisor lists, so that it can say that there were more.
	maxDenials = 1024
	maxLine    = 64 << 10
	// endSuffix makes the tag of the denial that marks the end of a run.
	endSuffix = "-end"
)

// tethered is a script that runs its arguments until its input closes, which happens however Cordon ends.
// It needs a process group of its own.
const tethered = `"$@" & exec >/dev/null; read -r _; kill 0`

// watch follows the system's log for one run's denials.
// It only explains the walls, so none of its failures stops a run.
type watch struct {
	tools
	tag  string
	stop func()
	// attached closes at the log's first line, and ended at the run's last denial. Both close if the log fails.
	attached, ended chan struct{}

	mu      sync.Mutex
	denials []denial
}

func (t tools) watch(tag string) *watch {
	w := &watch{tools: t, tag: tag, stop: func() {}, attached: make(chan struct{}), ended: make(chan struct{})}
	predicate := `processID == 0 AND eventMessage CONTAINS "` + tag + `"`
	//nolint:forbidigo // both programs are the system's own, by their full paths
	cmd := exec.Command("/bin/sh", "-c", tethered, "sh", t.log, "stream", "--style", "ndjson", "--predicate", predicate)
	cmd.Env = []string{}
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	tether, inErr := cmd.StdinPipe()
	events, outErr := cmd.StdoutPipe()
	if errors.Join(inErr, outErr) != nil || cmd.Start() != nil {
		close(w.attached)
		close(w.ended)
		return w
	}
	w.stop = func() { _ = tether.Close() }
	go func() {
		w.read(events)
		w.stop()
		_ = cmd.Wait()
	}()
	return w
}

func (w *watch) read(events io.Reader) {
	attach := sync.OnceFunc(func() { close(w.attached) })
	defer close(w.ended)
	defer attach()
	for lines := bufio.NewReaderSize(events, maxLine); ; {
		// The pieces of a line that is too long are no events.
		line, _, err := lines.ReadLine()
		attach()
		d, tag, ok := parseEvent(line)
		if err != nil || (ok && tag == w.tag+endSuffix) {
			return
		}
		if ok && tag == w.tag {
			w.note(d)
		}
	}
}

func (w *watch) note(d denial) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.denials) < maxDenials && !slices.Contains(w.denials, d) {
		w.denials = append(w.denials, d)
	}
}

// awaitStart keeps a short command from being over before the log is heard.
func (w *watch) awaitStart() {
	select {
	case <-w.attached:
	case <-time.After(w.patience):
	}
}

// finish causes one more denial, and waits until it is logged: the log is late, but in order.
func (w *watch) finish() []denial {
	ctx, cancel := context.WithTimeout(context.Background(), w.patience)
	defer cancel()
	const file = "/private/etc/hosts"
	profile := `(version 1) (allow default) (deny file-read-data ` + withMessage(w.tag+endSuffix) +
		` (literal "` + file + `"))`
	//nolint:forbidigo // both programs are the system's own, by their full paths
	marker := exec.CommandContext(ctx, w.sandboxExec, "-p", profile, "/bin/cat", file)
	marker.Env = []string{}
	marker.Dir = "/"
	go func() { _ = marker.Run() }()
	select {
	case <-w.ended:
	case <-ctx.Done():
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.denials)
}
