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

// pod is a job with a keeper in it. Nothing that the keeper says is trusted.
type pod struct {
	*job
	// exec is the kubectl that carries the link. ended is closed when that has exited.
	exec     *exec.Cmd
	said     *complaints
	ended    chan struct{}
	isSilent atomic.Bool

	session *yamux.Session
	files   net.Conn
	// manifest says which files it has.
	manifest []byte
}

// raise returns once the keeper has those files of a manifest that have not changed.
func (p *pod) raise(ctx context.Context, o *order, wanted []byte) error {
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
	if err := startKeeper(stream, o.Init); !timer.Stop() {
		return fmt.Errorf("the binary did not reach the pod within %s; put it in the image at %s, or raise %s", o.Pod.StartTimeout, keeper.InImage, policy.KubernetesStartTimeout)
	} else if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w; the image needs sh, sleep, head, rm and chmod, and Cordon's binary must be static (CGO_ENABLED=0)", p.explain(nil))
	} else if err != nil {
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

func (p *pod) seed(o *order, wanted []byte) error {
	outline, err := link.ReadMessage(bytes.NewReader(o.Outline), link.MaxToInit)
	if p.manifest = wanted; err != nil || wanted == nil {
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
	cmd, said := p.command(context.Background(), append([]string{"exec", "--stdin", "--container=" + container, p.pod, "--"}, keeper.Starter()...)...)
	if cmd.Stdin, cmd.Stdout = input, output; cmd.Start() != nil {
		return nil, errors.New("cannot start " + p.Program)
	}
	p.exec, p.said, p.ended = cmd, said, make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(p.ended)
		_, _ = to.Close(), from.SetReadDeadline(time.Now().Add(time.Second)) // a program that kubectl has started may hold the other ends
	}()
	return bridge.Join(from, to), nil
}

func (p *pod) hangUp() { _ = p.exec.Process.Kill() }

// startKeeper plays the host's part of keeper.Starter. It returns io.EOF if the other has left.
func startKeeper(stream io.ReadWriter, init string) error {
	binary, err := os.Open(init)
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
		_, _ = io.Copy(sum, io.NewSectionReader(binary, 0, info.Size())) // the sum then differs
	}
	answer := io.MultiReader(strings.NewReader(strconv.FormatInt(info.Size(), 10)+"\n"), io.LimitReader(binary, info.Size()))
	if strings.HasPrefix(inImage, fmt.Sprintf("%x ", sum.Sum(nil))) {
		answer = strings.NewReader("\n")
	}
	if _, err := io.Copy(stream, answer); err != nil {
		return io.EOF
	}
	version, err := readLine(stream)
	if err == nil && version != link.Version() {
		err = fmt.Errorf("the pod has started Cordon %.50s, and this is %s; name this version's binary in %s", version, link.Version(), policy.KubernetesInit)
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
		} else if next[0] == '\n' {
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

// explain says why the link has failed. If that is well, it returns cause, which may be nil.
func (p *pod) explain(cause error) error {
	const moment = 1500 * time.Millisecond
	if p.isSilent.Load() {
		return fmt.Errorf("the link to the pod %s was lost: nothing came over it for %s", p.pod, bridge.Silence)
	} else if p.session != nil && p.isWell() {
		return cause
	}
	p.hasEnded(moment)
	if ending := p.ending(); ending != "" && ending != hasEnded {
		return fmt.Errorf("the pod %s %s", p.pod, ending)
	}
	return fmt.Errorf("the link to the pod %s was lost: %s", p.pod, cmp.Or(p.said.last(), "kubectl or the keeper has ended"))
}

// isWell asks the keeper.
func (p *pod) isWell() bool {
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

// end leaves it to the cluster to delete a pod that has ended in good order.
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
