package gateway

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/test/testenv"
)

// Nothing is dialled in this file.

func TestPublicAddresses(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: "1.1.1.1 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:1.1.1.1 64:ff9b::101:101 2002:101:101::",
		false: "0.0.0.0 127.9.9.9 10.0.0.1 172.31.0.1 192.168.0.1 169.254.169.254 100.100.100.200 168.63.129.16 " +
			"224.0.0.1 255.255.255.255 " +
			":: ::1 ::7f00:1 fe80::1 fd00:ec2::254 ff02::1 ::ffff:127.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 " +
			"2002:7f00:1:: 2001::1",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if isPublic(netip.MustParseAddr(address)) != want {
				t.Errorf("%s: public should be %v", address, want)
			}
		}
	}
}

func disguises(addr netip.Addr) []netip.Addr {
	b := addr.As4()
	return []netip.Addr{
		netip.AddrFrom16(addr.As16()),
		netip.AddrFrom16([16]byte{0, 0x64, 0xff, 0x9b, 12: b[0], b[1], b[2], b[3]}),
		netip.AddrFrom16([16]byte{0x20, 0x02, b[0], b[1], b[2], b[3], 15: 1}),
	}
}

func TestADisguiseChangesNoVerdict(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		first := rapid.SampledFrom([]byte{0, 1, 10, 100, 127, 169, 172, 192, 198, 224}).Draw(t, "first")
		addr := netip.AddrFrom4([4]byte(append([]byte{first}, rapid.SliceOfN(rapid.Byte(), 3, 3).Draw(t, "rest")...)))
		if isPublic(addr) && (!addr.IsGlobalUnicast() || addr.IsPrivate()) {
			t.Fatalf("%v is taken for public", addr)
		}
		for _, disguised := range disguises(addr) {
			if isPublic(disguised) != isPublic(addr) || isLAN(disguised) != isLAN(addr) {
				t.Fatalf("%v differs from %v", disguised, addr)
			}
		}
	})
}

func TestOnlyCheckedAddressesAreChosen(t *testing.T) {
	for _, c := range []struct{ answer, settings, want string }{
		{"169.254.169.254 1.1.1.1 ::1", "", "1.1.1.1:443"},
		{"10.0.0.1", "allow=*", ""},
		{"::ffff:10.0.0.1 10.1.0.1", "private=10.0.0.0/16", "10.0.0.1:443"},
		{"64:ff9b::101:101", "deny=1.1.1.0/24", ""},
		{"1.1.1.1", "resolve=A.test=127.0.0.2", "127.0.0.2:443"},
		{"1.0.0.1 64:ff9b::100:1 1.1.1.1", "", "1.1.1.1:443"},
		{"1.0.0.1", "private=1.0.0.1", "1.0.0.1:443"},
		{"10.0.0.1 127.0.0.1 169.254.169.254 100.100.100.200 10.0.0.2", "allow=@npm", "10.0.0.1:443"},
	} {
		r := newRig(t, c.answer, strings.Fields(c.settings)...)
		target := policy.Target{Name: "a.test", Port: 443}
		r.Policy = r.Policy.Expand(func(policy.Key, string) ([]policy.Site, []string) {
			return []policy.Site{{Target: target, Mirror: true}}, nil
		})
		r.ownAddresses = func() ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("1.0.0.1"), netip.MustParseAddr("10.0.0.2")}, nil
		}
		found, err := r.resolve(t.Context(), target)
		check(t, err)
		got, err := r.checkAddresses(target, found, ByPolicy)
		if (c.want == "" && !IsBlocked(err)) || (c.want != "" && (err != nil || len(got) != 1 ||
			got[0].String() != c.want)) {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}

func TestTheHostKnowsItsOwnAddresses(t *testing.T) {
	if own, err := ownAddresses(); err != nil || !slices.Contains(own, policy.Loopback()[0]) {
		t.Errorf("got %v, %v", own, err)
	}
}
