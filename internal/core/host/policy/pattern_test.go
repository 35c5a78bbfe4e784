package policy

import (
	"net/netip"
	"path"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/hosts"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestHostPatterns(t *testing.T) {
	for _, c := range []struct {
		allow, deny, host string
		port              uint16
		want              bool
	}{
		{"a.com", "", "A.COM.", 443, true},
		{"a.com", "", "a.com", 22, false},
		{"a.com:22", "", "a.com", 443, false},
		{"a.com:*", "", "a.com", 22, true},
		{"a.com", "", "x.a.com", 443, false},
		{"*.a.com", "", "a.com", 443, false},
		{"*.a.com", "", "x.y.a.com", 80, true},
		{"*.a.com", "", "evila.com", 443, false},
		{"*.a.com", "", "evil.com\x00.a.com", 443, false},
		{"*.a.com", "", "evil.com/.a.com", 443, false},
		{"*.a.com", "", "evil.com@x.a.com", 443, false},
		{"bücher.example", "", "xn--bcher-kva.example", 443, true},
		{"*", "a.com", "ａ。com", 443, false},
		{"a.com:22", "a.com", "a.com", 22, false},
		{"a.com:*", "a.com:22", "a.com", 23, true},
		{"*", "", "192.0.2.1", 443, false},
		{"*", "", "3221225985", 443, false},
		{"*", "", "0xc0.0x201", 443, false},
		{"192.0.2.1", "", "::ffff:192.0.2.1", 443, true},
		{"[2001:db8::1]:22", "2001:db8::/32", "2001:db8::1", 22, false},
	} {
		var layer Layer
		if err := layer.Set(testBase, "network.allow", c.allow, "test"); err != nil {
			t.Fatal(err)
		}
		if err := layer.Set(testBase, "network.deny", c.deny, "test"); (err != nil) != (c.deny == "") {
			t.Fatal(err)
		}
		target, err := ParseTarget(c.host, c.port)
		if got := err == nil && Defaults().Trusted(&layer).Reaches(target); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

var canonicalName = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// checkTarget holds that a name has one spelling, and that the hint for it allows it.
func checkTarget(t rapid.TB, host string, port uint16) {
	target, err := ParseTarget(host, port)
	if err != nil || port == 0 {
		return
	}
	if again, err := ParseTarget(target.Name, port); err != nil || again != target {
		t.Fatalf("%q became %+v, and then %+v", host, target, again)
	}
	if _, err := netip.ParseAddr(target.Name); (err == nil) != target.Addr.IsValid() || (err != nil &&
		!canonicalName.MatchString(target.Name)) {
		t.Fatalf("%q became %+v", host, target)
	}
	if pattern, err := parseHostPattern(target.Pattern(), hosts.WebPorts); err != nil || !pattern.Matches(target) {
		t.Fatalf("%q does not allow %+v: %v", target.Pattern(), target, err)
	}
}

func TestTargetsAreCanonical(t *testing.T) {
	part := rapid.SampledFrom([]string{"a", "B", "1", "0x", ".", ".", "。", "é", "-", ":", "::", "%", "\x00", "@", "*",
		"１"})
	testenv.Check(t, func(t *rapid.T) {
		checkTarget(t, strings.Join(rapid.SliceOfN(part, 1, 7).Draw(t, "host"), ""),
			rapid.SampledFrom([]uint16{22, 443}).Draw(t, "port"))
	})
}

func FuzzTarget(f *testing.F) {
	f.Add("Example.com.", uint16(443))
	f.Add("::ffff:1.2.3.4", uint16(22))
	f.Fuzz(func(t *testing.T, host string, port uint16) { checkTarget(t, host, port) })
}

func TestPathPatterns(t *testing.T) {
	base := Base{Workspace: "/w[s]", Home: "/home/u"}
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"a", "/w[s]/a/b", true},
		{"a", "/w[s]/ab", false},
		{"*.pem", "/w[s]/a.pem", true},
		{"*.pem", "/ws/a.pem", false},
		{"*.pem", "/w[s]/sub/a.pem", false},
		{"**/*.pem", "/w[s]/sub/a.pem/inside", true},
		{"./src/**", "/w[s]/src", true},
		{"../other/", "/other/x", true},
		{"${HOME}/.ssh", "/home/u/.ssh", true},
		{"app/[id]", "/w[s]/app/[id]/page", true},
		{"/", "/etc", true},
	} {
		parsed, err := parsePath(base, "", c.pattern)
		if pattern, _ := parsed.(Path); err != nil || pattern.Covers(c.name) != c.want {
			t.Errorf("%+v: got %+v, %v", c, parsed, err)
		}
	}
}

// checkPath holds that a pattern's root is clean, and that it covers nothing outside that.
func checkPath(t rapid.TB, text, name string) {
	parsed, err := parsePath(testBase, "", text)
	pattern, _ := parsed.(Path)
	name = path.Clean("/" + name)
	if err != nil {
		return
	}
	if !path.IsAbs(pattern.Root) || path.Clean(pattern.Root) != pattern.Root {
		t.Fatalf("%q has the root %q", text, pattern.Root)
	}
	if pattern.Covers(name) && (!paths.Within(name, pattern.Root) || !pattern.Covers(path.Join(name, "child"))) {
		t.Fatalf("%+v covers %q, but not as a tree within its root", pattern, name)
	}
}

func TestPathsCoverTrees(t *testing.T) {
	join := func(t *rapid.T, parts ...string) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 4).Draw(t, "parts"), "/")
	}
	testenv.Check(t, func(t *rapid.T) {
		checkPath(t, join(t, "", "~", "a", "..", ".", "*", "**", "{a,b}", "[ab]"), "/ws/"+join(t, "a", "b", ".."))
	})
}

func FuzzPath(f *testing.F) {
	f.Add("**/{a,b}.pem", "/ws/x/a.pem")
	f.Fuzz(func(t *testing.T, text, name string) { checkPath(t, text, name) })
}

func TestProtectedNames(t *testing.T) {
	for name, want := range map[string]bool{
		".env": true, ".env.anything": true, ".ENV.Local": true, ".VSCode": true,
		".env.example": false, ".env.local.sample": false, ".environment": false, "main.go": false,
	} {
		if got := paths.ProtectionOf(name) != ""; got != want {
			t.Errorf("%s: protected = %v", name, got)
		}
	}
}
