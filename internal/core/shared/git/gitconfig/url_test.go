package gitconfig

import (
	"net/url"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/hosts"
	"github.com/cordon/cordon/internal/test/testenv"
)

var servers = map[string]string{
	"https://a.test/r": "a.test:443", "http://me:p%40ss@A.test.:8080": "a.test:8080", "git://a.test/r": "a.test:9418",
	"git@a.test:r": "a.test:22", "a.test:2222:r": "a.test:22", "ssh://git@a.test:2222/r": "a.test:2222",
	"ssh://[::1]:2/r": "[::1]:2", "https://a.test/@b.test/%5b": "a.test:443", "a.test:x@b.test:r": "a.test:22",

	"https://a.test@b.test@c.test/": "", `https://b.test\@a.test/`: "", "https://b.test#@a.test/": "",
	"https://b.test?@a.test/": "", "ssh://a.test/x@[b.test]/r": "", "a.test:x@[b.test]:r": "",
	"ssh://a.test/x%40%5bb.test%5d/r": "", "ssh://b.test%2f@a.test/r": "", "git://me@a.test/r": "",
	"[a.test:2]:r": "", "a.test::r": "", "ftp://a.test/r": "", "https://127.1/r": "", "https://a.test:0/": "",
	"https://[a.test]/": "", "https://bücher.test/": "", "./a.test:r": "", "file:///r": "", "a.test": "",
}

func TestServer(t *testing.T) {
	for address, want := range servers {
		if server, isRead := Server(address); isRead != (want != "") || (isRead && server.String() != want) {
			t.Errorf("%s: got %s, %t", address, server, isRead)
		}
	}
}

// Git runs a script in place of ssh, which only prints its arguments.
func TestGitConnectsToTheServerThatIsRead(t *testing.T) {
	testenv.Need(t, "git")
	dir := testenv.Tree(t, map[string]string{"ssh": `printf '%s\n' "$@" > args`})
	some := func(words ...string) *rapid.Generator[string] { return rapid.SampledFrom(words) }
	addresses := rapid.Custom(func(t *rapid.T) string {
		rest := rapid.SliceOfN(some("/", ":", "2", "r", "@", "@[b.test]", "%40%5bb.test%5d", "b.test"), 1, 4)
		address := some("", "ssh://").Draw(t, "scheme") + some("", "me@", "b.test@", "b.test:2@").Draw(t, "user") +
			some("a.test", "[::1]").Draw(t, "host") + some(":", "/", ":2/").Draw(t, "end") +
			strings.Join(rest.Draw(t, "rest"), "")
		if _, isRead := Server(address); !isRead {
			return "ssh://a.test/" + strings.NewReplacer("[", "", "%", "", ":", "").Replace(address)
		}
		return address
	})
	testenv.CheckSlowly(t, func(t *rapid.T) {
		address := addresses.Draw(t, "address")
		script := ": > args; GIT_SSH_VARIANT=ssh GIT_SSH_COMMAND='sh ssh' git -c protocol.version=0 ls-remote '" +
			address + "' 2> /dev/null || true; cat args"
		args, port := strings.Split(testenv.Shell(t, dir, script), "\n"), SSHPort
		if args[0] == "-p" {
			port, _ = strconv.Atoi(args[1])
			args = args[2:]
		}
		want, _ := hosts.ParseTarget(args[0][strings.LastIndexByte(args[0], '@')+1:], uint16(port))
		if got, _ := Server(address); got != want && args[0] != "" {
			t.Fatalf("got %s, and git has %q", got, args)
		}
	})
}

func FuzzServer(f *testing.F) {
	for address := range servers {
		f.Add(address)
	}
	f.Fuzz(func(t *testing.T, address string) {
		got, isRead := Server(address)
		parsed, err := url.Parse(address)
		if !isRead || err != nil || !strings.Contains(address, "://") {
			return
		}
		port, err := strconv.Atoi(parsed.Port())
		if err != nil {
			port = int(got.Port)
		}
		if want, _ := hosts.ParseTarget(parsed.Hostname(), uint16(port)); got != want {
			t.Fatalf("got %s, and net/url has %s", got, want)
		}
	})
}
