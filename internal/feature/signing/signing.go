// Package signing signs git's commits and tags on the host, so that the user's key stays out of the sandbox.
//
// Git inside runs package gitprogram, whose requests come in through the gateway. Start at signer.sign, which has every
// check. object.go parses what is to be signed, keys.go finds the user's keys and names, and run.go runs the user's
// program. verify.go checks OpenPGP signatures against the user's keyring.
package signing

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/program"
	"github.com/cordon/cordon/internal/feature/signing/gitprogram"
)

const (
	// maxRequest leaves room for base64, and for a signature.
	maxRequest = 2 * gitprogram.MaxPayload
	// mostWaiting bounds the requests that are in memory.
	mostWaiting = 16
	// patience is how long a request may take, which may include a touch of a key or a prompt.
	patience = 2 * time.Minute
)

// signer serves one sandbox.
type signer struct {
	options supervisor.SignerOptions
	waiting chan struct{}

	mu     sync.Mutex // one request at a time, so that the user gets one prompt at a time
	finder *program.Finder
	config usersConfig
	pace   pace
}

// New returns the gateway's Sign. It does no work until git asks.
func New(options supervisor.SignerOptions) func(context.Context, io.Reader, net.Conn) {
	s := &signer{options: options, waiting: make(chan struct{}, mostWaiting)}
	return s.serve
}

func (s *signer) serve(ctx context.Context, from io.Reader, client net.Conn) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case s.waiting <- struct{}{}:
		defer func() { <-s.waiting }()
	case <-ctx.Done():
		return
	}
	_ = client.SetDeadline(time.Now().Add(patience + time.Second))
	var request gitprogram.Request
	_, _ = io.CopyN(io.Discard, from, 1) // the mark
	err := json.NewDecoder(io.LimitReader(from, maxRequest)).Decode(&request)
	if err != nil || subtle.ConstantTimeCompare([]byte(request.Token), []byte(s.options.Signing.Token)) != 1 {
		return
	}
	go func() { // a client that has gone, as after Ctrl-C, takes its prompt along
		_, _ = client.Read(make([]byte, 1))
		cancel()
	}()
	_ = json.NewEncoder(client).Encode(s.answer(ctx, request))
}

func (s *signer) answer(ctx context.Context, request gitprogram.Request) (answer gitprogram.Answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.finder == nil {
		s.finder = program.NewFinder(s.options.Config)
		s.config = s.readConfig()
	}
	var err error
	switch request.Action {
	case gitprogram.Sign:
		answer, err = s.sign(ctx, request)
	case gitprogram.Verify:
		return s.verify(ctx, request)
	case gitprogram.DefaultKey:
		var key string
		key, err = s.defaultKey(ctx, s.config.setups[0])
		answer.Output = []byte(key + "\n")
	default:
		err = errors.New("the request is not understood")
	}
	if err == nil {
		return answer
	}
	reason := "cannot sign: " + printable.Short(err.Error(), 1000)
	if !request.FailedInside && (errors.Is(err, errOtherKey) || errors.Is(err, program.ErrPlanted)) {
		return gitprogram.Answer{NotOnHost: reason}
	}
	s.options.Warn("git " + reason) // some versions of git drop what the program prints
	return gitprogram.Answer{Messages: []byte("cordon: " + reason + "\n"), Status: 1}
}

// sign takes nothing from the request but the payload. The key and the program are the user's.
func (s *signer) sign(ctx context.Context, request gitprogram.Request) (answer gitprogram.Answer, err error) {
	if err := s.pace.wait(ctx); err != nil {
		return answer, err
	}
	o, objectErr := parseObject(request.Payload)
	u, err := s.choose(ctx, request, o)
	if err = cmp.Or(err, objectErr); err != nil {
		return answer, err
	}
	name, err := s.findProgram(u, u.format)
	if err != nil {
		return answer, err
	}
	if u.format == gitprogram.SSH {
		answer, err = s.signWithSSH(ctx, name, u.key, request.Payload)
	} else {
		answer, err = s.signWithGPG(ctx, name, u.key, request.Payload)
	}
	if err == nil {
		key := printable.Short(u.key, 100)
		s.options.Signed(journal.Signature{Kind: o.kind, Object: o.id, Title: o.title, Key: key})
	}
	return answer, err
}

// choose returns the user's setup that has the key which git has asked for.
func (s *signer) choose(ctx context.Context, request gitprogram.Request, o object) (setup, error) {
	for _, u := range s.config.setups {
		switch {
		case !u.isInUse || u.format != request.Format || gitconfig.UsualSigner(u.format) == "":
			continue
		case u.key != "":
		case u.format == gitprogram.SSH:
			u.key, _ = s.defaultKey(ctx, u)
		case s.config.isCommitterOf(o):
			u.key = o.signer()
		}
		if s.isAskedFor(u.key, request.Keys) {
			return u, nil
		}
	}
	return setup{}, errOtherKey
}

// pace lets a long rebase through at once, and then makes each signature wait its turn.
type pace struct{ paidUntil time.Time }

const (
	burst    = 500
	interval = 200 * time.Millisecond
)

// next returns how long a signature must wait.
func (p *pace) next(now time.Time) time.Duration {
	if p.paidUntil.Before(now) {
		p.paidUntil = now
	}
	p.paidUntil = p.paidUntil.Add(interval)
	return max(p.paidUntil.Sub(now)-burst*interval, 0)
}

func (p *pace) wait(ctx context.Context) error {
	if ctx.Err() == nil {
		select {
		case <-time.After(p.next(time.Now())):
			return nil
		case <-ctx.Done():
		}
	}
	return fmt.Errorf("too many requests are waiting: %w", ctx.Err())
}
