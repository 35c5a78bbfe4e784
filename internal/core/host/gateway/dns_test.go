package gateway

import (
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

// query packs any bytes at all as labels.
func query(name string, kind dnsmessage.Type) []byte {
	packed := []byte{0, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0}
	for label := range strings.SplitSeq(strings.TrimSuffix(name, "."), ".") {
		packed = append(append(packed, byte(len(label))), label...)
	}
	return append(packed, 0, byte(kind>>8), byte(kind), 0, 1)
}

func (r *rig) reply(query []byte) (reply dnsmessage.Message) {
	if packed := r.answerQuery(query); packed != nil {
		check(r.t, reply.Unpack(packed))
	}
	return reply
}

func addressIn(reply dnsmessage.Message) netip.Addr {
	for _, answer := range reply.Answers {
		if record, ok := answer.Body.(*dnsmessage.AResource); ok {
			return netip.AddrFrom4(record.A)
		}
	}
	return netip.Addr{}
}

func (r *rig) lookUp(name string) netip.Addr {
	return addressIn(r.reply(query(name, dnsmessage.TypeA)))
}

func TestNames(t *testing.T) {
	r := newRig(t, "1.1.1.1", "allow=*.a.test:22", "allow=b.test", "deny=no.a.test", "deny=b.test:80")
	for _, c := range []struct {
		name    string
		kind    dnsmessage.Type
		code    dnsmessage.RCode
		answers int
		block   string
	}{
		{"x.a.test", dnsmessage.TypeA, 0, 1, ""},
		{"b.test", dnsmessage.TypeA, 0, 1, ""},
		{"1.0.19.198.in-addr.arpa", dnsmessage.TypePTR, 0, 1, ""},
		{"b.test", dnsmessage.TypeAAAA, 0, 0, ""},
		{"_x._tcp.b.test", dnsmessage.TypeSRV, 0, 0, ""},
		{"app.localhost", dnsmessage.TypeA, 0, 1, ""},
		{"1.1.1.1.in-addr.arpa", dnsmessage.TypePTR, dnsmessage.RCodeNameError, 0, ""},
		{"a.test", dnsmessage.TypeA, dnsmessage.RCodeNameError, 0, "a.test (allow it with --allow a.test)"},
		{"no.a.test", dnsmessage.TypeA, dnsmessage.RCodeNameError, 0, "denied"},
		{"loot.evil.test", dnsmessage.TypeTXT, dnsmessage.RCodeNameError, 0, "loot.evil.test"},
	} {
		reply := r.reply(query(c.name, c.kind))
		if block := r.take(&r.blocks); reply.ID != 7 || reply.RCode != c.code || len(reply.Answers) != c.answers ||
			!strings.Contains(block, c.block) || (block == "") != (c.block == "") {
			t.Errorf("%+v: got %+v, and the block %q", c, reply, block)
		}
	}
	if got := r.take(&r.lookups); got != "" {
		t.Errorf("looked up %q", got)
	}
}

func TestAVirtualAddressLeadsBackToItsName(t *testing.T) {
	r := newRig(t, "", "allow=*")
	testenv.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[a-bA-B][a-b0-9_-]{0,3}\.test`).Draw(t, "name")
		if got, _ := r.names.nameAt(r.lookUp(name)); got != strings.ToLower(name) {
			t.Fatalf("got %q", got)
		}
	})
}

func FuzzDNS(f *testing.F) {
	f.Add(query("x.a.test", dnsmessage.TypeA))
	f.Add(query("1.0.19.198.in-addr.arpa", dnsmessage.TypePTR))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := newRig(t, "", "allow=*.a.test")
		addr := addressIn(r.reply(data))
		if name, _ := r.names.nameAt(addr); len(r.lookups) > 0 || (addr.IsValid() && !addr.IsLoopback() &&
			!strings.HasSuffix(name, ".a.test")) {
			t.Errorf("gave %v for %q", addr, name)
		}
	})
}
