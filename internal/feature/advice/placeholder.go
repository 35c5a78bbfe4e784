package advice

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// placeholders tells the user when a command seems to need a secret that a hidden file holds. It reads those files
// only once there is a sign of that.
type placeholders struct {
	sandbox
	secrets func() []*hiddenSecret

	warn         func(string)
	hasConnected atomic.Bool
	// mu guards wasReached and wasTold in each secret.
	mu sync.Mutex
}

// Placeholders returns the value for Secrets.NewAdviser. databases are the servers that the run's credentials open.
func Placeholders(databases []policy.Target) func(*supervisor.Sandbox, func(string)) supervisor.PlaceholderAdviser {
	return func(in *supervisor.Sandbox, warn func(string)) supervisor.PlaceholderAdviser {
		s := sandbox{in}
		secrets := sync.OnceValue(func() []*hiddenSecret { return s.hiddenSecrets(databases) })
		return &placeholders{sandbox: s, secrets: secrets, warn: warn}
	}
}

// Started explains each database whose port a flag opens. A config file opens it for every run, which says little.
func (p *placeholders) Started() {
	for _, entry := range p.openedPorts() {
		if strings.HasPrefix(entry.origin, "-") {
			p.tell(p.warn, func(h *hiddenSecret) bool { return h.isDatabase && h.isFor(entry.Target) })
		}
	}
}

// Connected explains the secrets for a server. Commands often need none for a web server, so those wait for a failure.
func (p *placeholders) Connected(c gateway.Connection) {
	target, err := policy.ParseTarget(c.Host, c.Port)
	if c.Inbound || err != nil {
		return
	}
	p.hasConnected.Store(true)
	// A whole agent reaches its provider with its own login.
	isAgent := p.Config().Launch != nil
	p.tell(p.warn, func(h *hiddenSecret) bool {
		if !h.isFor(target) {
			return false
		}
		h.wasReached = true
		return !h.isWeb() || (h.credential.BaseURLEnv != "" && !isAgent)
	})
}

// Requested explains a placeholder that is on its way to a server.
func (p *placeholders) Requested(target policy.Target, query string, values []string) {
	words := suspectWords(query, values)
	if len(words) == 0 {
		return
	}
	var sent []*hiddenSecret
	for _, h := range p.secrets() {
		if slices.Contains(words, h.shown) {
			sent = append(sent, h)
		}
	}
	// Secrets of one length share a placeholder, so the server has to tell them apart.
	if i := slices.IndexFunc(sent, func(h *hiddenSecret) bool { return h.isFor(target) }); i >= 0 {
		p.tell(p.warn, func(h *hiddenSecret) bool { return h == sent[i] })
	} else if sent = slices.DeleteFunc(sent, func(h *hiddenSecret) bool { return h.server.Port != 0 }); len(sent) > 0 {
		p.warn(printable.Line(p.explainSent(sent, target)))
	}
}

// Failed explains what may have made a command fail.
func (p *placeholders) Failed(argv []string, warn func(string)) {
	opened := p.openedPorts()
	command := strings.Join(argv, " ")
	if len(opened) == 0 && !strings.Contains(command, "$") && !p.hasConnected.Load() {
		return
	}
	p.tell(warn, func(h *hiddenSecret) bool {
		// A connection to the sandbox's own localhost never comes to the gateway.
		isNamed := strings.Contains(command, "$"+h.key) || strings.Contains(command, "${"+h.key)
		isOpened := slices.ContainsFunc(opened, func(port openedPort) bool { return h.isFor(port.Target) })
		return h.wasReached || (h.isDatabase && isNamed) || (isOpened && !h.isWeb())
	})
}

// tell explains the secrets that are wanted, each once, and only the first few.
func (p *placeholders) tell(warn func(string), isWanted func(*hiddenSecret) bool) {
	const most = 3
	secrets := p.secrets()
	p.mu.Lock()
	defer p.mu.Unlock()
	count := 0
	for _, h := range secrets {
		if !h.wasTold && isWanted(h) {
			h.wasTold = true
			count++
			if count <= most {
				warn(printable.Line(p.explain(h)))
			}
		}
	}
}

type openedPort struct {
	policy.Target
	origin string
}

// openedPorts returns the servers that the policy names with a port.
func (p *placeholders) openedPorts() (opened []openedPort) {
	for _, entry := range p.Config().Policy.Granted(policy.HostPorts) {
		opened = append(opened, openedPort{policy.Target{Name: "localhost", Port: entry.Port()}, entry.Origin})
	}
	for _, entry := range p.Config().Policy.Granted(policy.Allow) {
		if !policy.HasPort(entry.Text) {
			continue
		}
		if target, err := policy.ParseAuthority(entry.Text, 0); err == nil {
			opened = append(opened, openedPort{target, entry.Origin})
		}
	}
	return opened
}

// suspectWords returns the words of a request that have the shape of a placeholder.
func suspectWords(query string, values []string) (words []string) {
	const shortestNumber = 16
	query, _ = url.QueryUnescape(query)
	for _, text := range append([]string{query}, values...) {
		if encoded, isBasic := strings.CutPrefix(text, "Basic "); isBasic {
			login, _ := base64.StdEncoding.DecodeString(encoded)
			text = string(login)
		}
		for word := range strings.FieldsFuncSeq(text, isSeparator) {
			isZeros := len(word) >= shortestNumber && strings.Trim(word, "0x-") == ""
			if isZeros || (strings.HasPrefix(word, "cordon") && strings.Contains(word, "placeholder")) {
				words = append(words, word)
			}
		}
	}
	return words
}

func isSeparator(r rune) bool { return strings.ContainsRune(" &=;:,\"", r) }
