package layout

import (
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/test/testenv"
)

func routesFor(sshConfig string, hosts ...string) *SSHRoutes {
	names := &sshHosts{isHostile: func(string) bool { return true }}
	names.add(sshConfig, "/nonexistent", nil)
	return &SSHRoutes{hosts: hosts, config: names}
}

func TestOverHTTPS(t *testing.T) {
	routes := routesFor("Host My_Work\nHostName a.test\nHost b.test\nHostName elsewhere.test\n",
		"a.test", "b.test", "*.c.test", "d.test:8443")
	for address, want := range map[string]string{
		"git@a.test:o/r.git":        "https://a.test/o/r.git",
		"A.test:/o/r":               "https://a.test/o/r",
		"git+ssh://u@a.test:2222/r": "https://a.test/r",
		"git@My_Work:r":             "https://a.test/r",
		"git@x.c.test:r":            "https://x.c.test/r",
		"ssh://d.test/r":            "https://d.test:8443/r",

		"git@b.test:r": "", "git@a.test.other.test:r": "", "./a.test:r": "", "a.test::r": "", "git://a.test/r": "",
		"ssh://a.test": "", "ssh://a.test@other.test/r": "",
	} {
		if got := routes.OverHTTPS(address); got != want && (want != "" || got != address) {
			t.Errorf("%s goes to %s, want %q", address, got, want)
		}
	}
}

func TestAliasesAreResolvedAsSSHDoes(t *testing.T) {
	testenv.Need(t, "ssh")
	dir := testenv.Tree(t, nil)
	line := rapid.StringMatching(`([Hh]ost( !?(a|b|ab|a\*|\?|\*)){1,3}|Match all| HostName[ =](x|y|%h\.z))\n`)
	testenv.CheckSlowly(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(line, 2, 10).Draw(t, "lines"), "")
		if err := os.WriteFile(dir+"/config", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, alias := range []string{"a", "ab"} {
			got := routesFor(text).config.resolve(alias)
			want := testenv.Shell(t, dir, "ssh -TG -F config "+alias)
			if !strings.Contains(want, "\nhostname "+got+"\n") {
				t.Fatalf("ssh does not take %s for %s", alias, got)
			}
		}
	})
}

func FuzzOverHTTPS(f *testing.F) {
	f.Add("Host w\n HostName a.test\n", "ssh://git@w:22/r")
	f.Fuzz(func(t *testing.T, sshConfig, address string) {
		if strings.Contains(strings.ToLower(sshConfig), "include") {
			return
		}
		got := routesFor(sshConfig, "a.test").OverHTTPS(address)
		if server, _ := gitconfig.Server(got); got != address && server.String() != "a.test:443" {
			t.Errorf("%q goes to %q", address, got)
		}
	})
}
