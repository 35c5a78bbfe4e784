package gateway

import (
	"context"
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// virtualAddresses gives each allowed name an address in 198.19.0.0/16, a range that is set aside for tests. The
// address means nothing outside the sandbox; when a client connects to it, the gateway turns it back into the name.
type virtualAddresses struct {
	mu      sync.Mutex
	names   []string
	numbers map[string]int
}

const (
	firstVirtualAddress = 198<<24 | 19<<16 | 1
	maxVirtualAddresses = 65_000
)

func (s *virtualAddresses) addressOf(name string) (addr [4]byte, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	number, found := s.numbers[name]
	if !found {
		number = len(s.names)
		if number == maxVirtualAddresses {
			return addr, false
		}
		if s.numbers == nil {
			s.numbers = map[string]int{}
		}
		s.numbers[name] = number
		s.names = append(s.names, name)
	}
	binary.BigEndian.PutUint32(addr[:], uint32(firstVirtualAddress+number))
	return addr, true
}

func (s *virtualAddresses) nameAt(addr netip.Addr) (string, bool) {
	if !addr.Is4() {
		return "", false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if number := binary.BigEndian.Uint32(addr.AsSlice()) - firstVirtualAddress; number < uint32(len(s.names)) {
		return s.names[number], true
	}
	return "", false
}

// ServeNames takes over the name server's socket. It never asks another server, so a query cannot carry data out.
func (g *Gateway) ServeNames(fd int) {
	var query [512]byte
	g.watch(fd, func(fd int) bool {
		size, from, err := syscall.Recvfrom(fd, query[:], 0)
		if err != nil {
			return errors.Is(err, syscall.EINTR)
		}
		if reply := g.answerQuery(query[:size]); reply != nil {
			_ = syscall.Sendto(fd, reply, 0, from)
		}
		return true
	})
}

// ServeNameClient takes over a socket from which each read is one query.
func (g *Gateway) ServeNameClient(fd int) {
	conn, err := connFromFD(fd)
	if err != nil {
		return
	}
	if g.nameClients.Add(1) > maxConnections {
		g.nameClients.Add(-1)
		_ = conn.Close()
		return
	}
	g.connected.Go(func() {
		defer g.nameClients.Add(-1)
		defer conn.Close()
		defer context.AfterFunc(g.serving, func() { _ = conn.Close() })()
		for query := make([]byte, 512); ; {
			size, err := conn.Read(query)
			if err != nil {
				return
			}
			if reply := g.answerQuery(query[:size]); reply != nil {
				_, _ = conn.Write(reply)
			}
		}
	})
}

// answerQuery returns nil for a message that is not a query.
func (g *Gateway) answerQuery(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, Response: true, OpCode: header.OpCode, Authoritative: true,
		RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	question, err := parser.Question()
	switch {
	case err != nil:
		reply.RCode = dnsmessage.RCodeFormatError
	case header.OpCode != 0 || question.Class != dnsmessage.ClassINET:
		reply.Questions = []dnsmessage.Question{question}
		reply.RCode = dnsmessage.RCodeNotImplemented
	default:
		var body dnsmessage.ResourceBody
		reply.Questions = []dnsmessage.Question{question}
		body, reply.RCode = g.record(question.Name.String(), question.Type)
		if body != nil {
			const seconds = 300
			answerHeader := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: seconds}
			reply.Answers = []dnsmessage.Resource{{Header: answerHeader, Body: body}}
		}
	}
	packed, _ := reply.Pack()
	return packed
}

// record judges a name, and returns its record. The body is nil for a name that has no record of that type.
func (g *Gateway) record(spelling string, kind dnsmessage.Type) (dnsmessage.ResourceBody, dnsmessage.RCode) {
	if kind == dnsmessage.TypePTR && strings.HasSuffix(strings.ToLower(spelling), ".arpa.") {
		return g.reverseRecord(spelling)
	}
	// Clients ask for _service._tcp.NAME and the like before they ask for NAME.
	for kind != dnsmessage.TypeA && kind != dnsmessage.TypeAAAA && strings.HasPrefix(spelling, "_") {
		_, spelling, _ = strings.Cut(spelling, ".")
	}
	target, err := policy.ParseTarget(spelling, 443)
	switch {
	case spelling == "" || spelling == ".":
		return nil, dnsmessage.RCodeSuccess
	case err != nil || target.Addr.IsValid():
		_ = g.blockSpelling(strings.TrimSuffix(spelling, "."))
		return nil, dnsmessage.RCodeNameError
	case g.isOwnName(target):
		return addressRecord(kind, [4]byte{127, 0, 0, 1})
	case !g.Policy.ReachesName(target.Name):
		if kind != dnsmessage.TypeAAAA { // clients pair that with a query for A, which is logged
			g.log.add(Connection{Host: target.Name, Verdict: Blocked})
		}
		hint, grant := g.howToAllow(target)
		_ = g.blockWithGrant(target.Name, hint, grant)
		return nil, dnsmessage.RCodeNameError
	}
	addr, ok := g.names.addressOf(target.Name)
	if !ok {
		g.reportLimit("more than 65,000 host names in one run", "start another")
		return nil, dnsmessage.RCodeServerFailure
	}
	return addressRecord(kind, addr)
}

func addressRecord(kind dnsmessage.Type, addr [4]byte) (dnsmessage.ResourceBody, dnsmessage.RCode) {
	if kind != dnsmessage.TypeA {
		return nil, dnsmessage.RCodeSuccess
	}
	return &dnsmessage.AResource{A: addr}, dnsmessage.RCodeSuccess
}

// isOwnName is true for the names of the sandbox itself, which programs look up as they start.
func (g *Gateway) isOwnName(target policy.Target) bool {
	if _, isRedirected := g.Policy.Redirect(target); isRedirected && g.Policy.ReachesName(target.Name) {
		return false
	}
	hostname, _ := os.Hostname()
	isLocalhost := target.IsLocalhost() || strings.HasSuffix(target.Name, ".localhost")
	return isLocalhost || strings.EqualFold(target.Name, hostname)
}

func (g *Gateway) reverseRecord(spelling string) (dnsmessage.ResourceBody, dnsmessage.RCode) {
	parts := strings.Split(strings.TrimSuffix(strings.ToLower(spelling), ".in-addr.arpa."), ".")
	slices.Reverse(parts)
	addr, _ := netip.ParseAddr(strings.Join(parts, "."))
	if name, found := g.names.nameAt(addr); found {
		if pointer, err := dnsmessage.NewName(name + "."); err == nil {
			return &dnsmessage.PTRResource{PTR: pointer}, dnsmessage.RCodeSuccess
		}
	}
	return nil, dnsmessage.RCodeNameError
}
