package layout

import (
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func onLoopback(_ string, addr netip.Addr) bool { return addr.IsLoopback() }

func TestHostsKeepsOnlyLoopback(t *testing.T) {
	if kept, differs := filterHosts("# a\n127.0.0.1\tlocalhost me # b\r\n10.0.0.1 db\n::1 six", onLoopback); !differs ||
		kept != "127.0.0.1 localhost me\n::1 six\n" {
		t.Errorf("got %q", kept)
	}
}

func checkHosts(t rapid.TB, text string) {
	kept, _ := filterHosts(text, onLoopback)
	if again, differs := filterHosts(kept, onLoopback); differs || again != kept ||
		strings.Contains("\n"+kept, "\n10.") {
		t.Fatalf("%q became %q, and then %q", text, kept, again)
	}
}

func TestFilteredHostsAreSettled(t *testing.T) {
	part := rapid.SampledFrom([]string{"127.0.0.1", "10.0.0.1", "::1", " ", "\t", "\n", "#", "a"})
	testenv.Check(t, func(t *rapid.T) { checkHosts(t, strings.Join(rapid.SliceOf(part).Draw(t, "text"), "")) })
}

func FuzzHosts(f *testing.F) {
	f.Add("127.0.0.1 localhost\n10.0.0.1 db # ours\n")
	f.Fuzz(func(t *testing.T, text string) { checkHosts(t, text) })
}
