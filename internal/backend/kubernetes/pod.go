package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/cordon/cordon/internal/backend/kubernetes/keeper"
	"github.com/cordon/cordon/internal/backend/remote/bridge"
	"github.com/cordon/cordon/internal/backend/remote/copies"
	"github.com/cordon/cordon/internal/backend/remote/transfer"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// pod is the holder's side of a job whose pod has a keeper in it. Nothing that the keeper says is trusted.
type pod struct {
	*job
	// exec is the kubectl that carries the link. ended is closed when that has exited.
	exec   *exec.Cmd
	stderr *outputTail
	ended  chan struct{}
	// isSilent is set once the keeper has stopped answering.
	isSilent atomic.Bool

	session *yamux.Session
	files   net.Conn
	// manifest says which files the pod has.
	manifest []byte
}

// prepare starts the pod and its keeper. It sends the files of the manifest wanted that have not changed since.
func (p *pod) prepare(ctx context.Context, o *order, wanted []byte) error {
	starting, cancel := context.WithTimeout(ctx, o.Pod.StartTimeout)
	defer cancel()
	if err := p.start(starting); err != nil {
		return fmt.Errorf("the pod did not start: %w", err)
	}
	stream, err := p.connect()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, p.hangUp)()
	timer := time.AfterFunc(o.Pod.StartTimeout, p.hangUp)
	err = startKeeper(stream, o.Init)
	isLate := !timer.Stop()
	switch {
	case isLate:
		const format = "the binary did not reach the pod within %s; put it in the image at %s, or raise %s"
		return fmt.Errorf(format, o.Pod.StartTimeout, keeper.InImage, policy.KubernetesStartTimeout)
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%w; the image needs sh, sleep, head, rm and chmod, "+
			"and Cordon's binary must be static (CGO_ENABLED=0)", p.explain(nil))
	case err != nil:
		return err
	}
	p.session = bridge.Lifeline(stream, true, func() {
		p.isSilent.Store(true)
		p.hangUp()
	})
	if p.files, err = p.session.Open(); err == nil {
		_, err = p.files.Write(o.Outline)
	}
	if err != nil {
		return p.explain(err)
	}
	return p.seed(o, wanted)
}

// seed sends a pooled pod the files that the last run had, so that the next run sends only what differs.
func (p *pod) seed(o *order, wanted []byte) error {
	outline, err := link.ReadMessage(bytes.NewReader(o.Outline), link.MaxToInit)
	p.manifest = wanted
	if err != nil || wanted == nil {
		return err
	}
	original, err := transfer.Repeat(transfer.PlacesOf(outline.Walls.Mounts), wanted)
	if err != nil {
		return err
	}
	files := copies.NewFiles(original, p.files, o.RecordsDir, p.explain, p.hangUp)
	err = files.Push()
	p.manifest = files.Manifest()
	return err
}

// connect uses exec and not attach, as the node keeps a log of what a container's own command writes.
func (p *pod) connect() (io.ReadWriteCloser, error) {
	input, to, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	from, output, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	args := append([]string{"exec", "--stdin", "--container=" + container, p.pod, "--"}, keeper.Starter()...)
	cmd, stderr := p.command(context.Background(), args...)
	cmd.Stdin, cmd.Stdout = input, output
	if cmd.Start() != nil {
		return nil, errors.New("cannot start " + p.Program)
	}
	p.exec = cmd
	p.stderr = stderr
	p.ended = make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(p.ended)
		// A program that kubectl has started may still hold the other ends.
		_ = to.Close()
		_ = from.SetReadDeadline(time.Now().Add(time.Second))
	}()
	return bridge.Join(from, to), nil
}

func (p *pod) hangUp() { _ = p.exec.Process.Kill() }

// startKeeper plays the host's part of keeper.Starter: it sends the binary, unless the image has the same one. It
// returns io.EOF if the other side has gone.
func startKeeper(stream io.ReadWriter, init string) error {
	binary, err := os.Open(init) //nolint:forbidigo // this is the running binary, or one that Init has vetted
	if err != nil {
		return err
	}
	defer binary.Close()
	info, err := binary.Stat()
	if err != nil {
		return err
	}
	inImage, err := readLine(stream)
	if err != nil {
		return err
	}
	sum := sha256.New()
	if inImage != "" {
		_, _ = io.Copy(sum, io.NewSectionReader(binary, 0, info.Size())) // after an error, the sum differs
	}
	sizeLine := strconv.FormatInt(info.Size(), 10) + "\n"
	answer := io.MultiReader(strings.NewReader(sizeLine), io.LimitReader(binary, info.Size()))
	if strings.HasPrefix(inImage, fmt.Sprintf("%x ", sum.Sum(nil))) {
		answer = strings.NewReader("\n")
	}
	if _, err := io.Copy(stream, answer); err != nil {
		return io.EOF
	}
	version, err := readLine(stream)
	if err == nil && version != link.Version() {
		err = fmt.Errorf("the pod has started Cordon %.50s, and this is %s; "+
			"name this version's binary in %s", version, link.Version(), policy.KubernetesInit)
	}
	return err
}

// readLine reads nothing past the line.
func readLine(from io.Reader) (string, error) {
	const longest = 256
	var line []byte
	for next := make([]byte, 1); len(line) < longest; line = append(line, next[0]) {
		if _, err := io.ReadFull(from, next); err != nil {
			return "", io.EOF
		}
		if next[0] == '\n' {
			break
		}
	}
	return string(line), nil
}

func (p *pod) hasEnded(patience time.Duration) bool {
	select {
	case <-p.ended:
		return true
	case <-time.After(patience):
		return false
	}
}

// explain says why the link has failed. If the link still works, it returns cause, which may be nil.
func (p *pod) explain(cause error) error {
	const moment = 1500 * time.Millisecond
	if p.isSilent.Load() {
		return fmt.Errorf("the link to the pod %s was lost: nothing came over it for %s", p.pod, bridge.Silence)
	}
	if p.session != nil && p.isHealthy() {
		return cause
	}
	p.hasEnded(moment)
	if ending := p.ending(); ending != "" && ending != hasEnded {
		return fmt.Errorf("the pod %s %s", p.pod, ending)
	}
	why := cmp.Or(p.stderr.lastLine(), "kubectl or the keeper has ended")
	return fmt.Errorf("the link to the pod %s was lost: %s", p.pod, why)
}

// isHealthy reports whether the keeper answers a ping.
func (p *pod) isHealthy() bool {
	const patience = 3 * time.Second
	answered := make(chan error, 1)
	go func() {
		_, err := p.session.Ping()
		answered <- err
	}()
	select {
	case err := <-answered:
		return err == nil
	case <-time.After(patience):
		return false
	}
}

// end deletes the job, unless the pod ends in good order. The cluster then deletes it.
func (p *pod) end() {
	const patience = 3 * time.Second
	if p.session != nil {
		_ = p.session.Close()
		if p.hasEnded(patience) && p.exec.ProcessState.Success() {
			return
		}
	}
	if p.exec != nil {
		p.hangUp()
	}
	p.remove()
}
