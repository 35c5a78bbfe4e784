package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestAgentLogin(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	eachAgent(t, func(b *bench) {
		const token = "sk-ant-oat01-made-up-login"
		b.write("ws/login", strings.ReplaceAll(b.sample, "TOKEN", token))
		b.plan(shell("mkdir -p $(dirname ~/" + b.login + "); cp login ~/" + b.login + "; echo planted > ~/.bashrc"))
		b.launch()

		// In another workspace. With both, the key is used, and the gateway has nothing to refuse.
		b.write("other/.keep", "")
		b.dir = b.root + "/other"
		b.must("git", "init", "-q")
		b.plan(shell("echo with-both"))
		b.holds("the output", b.launch(), modelIsDone, "!blocked: secret")

		// With no key. A login from a release that kept no list of keys counts as the user's.
		b.check(os.Remove(b.root + "/home/.local/state/cordon/logins/v1/" + b.name + ".known"))
		b.env, b.keys = b.env[:len(b.env)-1], map[string]bool{}
		b.must("cordon", "clean")
		b.plan(shell("cat ~/" + b.login + " ~/.bashrc"))
		root := b.root + "/server.pem"
		b.launch("--read", root, "--env", "NODE_EXTRA_CA_CERTS="+root, "--env", "SSL_CERT_FILE="+root)
		b.told(0, token, "!planted")
		if !b.keys[token] {
			b.Errorf("the provider got %v", b.keys)
		}

		search := "grep -rs " + token + " ~ " + b.root + "/home; echo searched"
		b.holds("a search outside", b.must("sh", "-c", search), token)
		for _, agent := range []string{"none", b.name} {
			b.holds("a search by run", b.must("cordon", "run", "--read", "/", "--read", b.root, "--agent", agent, "-c",
				search), "searched", "!"+token)
		}
		for _, other := range realAgents {
			if other.name == b.name {
				continue
			} else if _, stderr, status := b.run(other.name); status != 2 || !strings.Contains(stderr, "--login") {
				b.Errorf("%s: status %d, %s", other.name, status, stderr)
			}
		}
	})
}
