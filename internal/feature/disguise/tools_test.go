package disguise

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/testenv"
)

// useCopy runs a script beside a file's copy, and checks that whatever it writes there keeps the secrets.
func useCopy(t *testing.T, name, original, script string) (output string) {
	t.Helper()
	format := paths.CredentialFormat(name)
	shown, _ := File(format, []byte(original), nil)
	dir := testenv.Tree(t, map[string]string{name: string(shown)})
	output = testenv.Shell(t, dir, script)
	written, err := os.ReadFile(dir + "/" + name)
	if err != nil {
		t.Fatal(err)
	}
	restored, lost := Restore(format, []byte(original), written, nil)
	if lost != nil || bytes.Count(restored, []byte("hunter")) != strings.Count(original, "hunter") {
		t.Errorf("%q lost %q, and left:\n%s", script, lost, restored)
	}
	return output
}

func TestToolsReadAndEditCopies(t *testing.T) {
	for _, c := range []struct{ tool, name, original, script, want string }{
		{"git", ".git/config", "", `git init -q; git config user.name x; git remote rename origin up
			git remote set-url up "$(git config remote.up.url)2"; git config remote.up.url
			echo url=https://c.test | git credential fill`, "*@r.test/a/b2\nprotocol=https\nhost=c.test\nusername=me"},
		{"npm", ".npmrc", "//r.test/:_authToken=hunter\n//r.test/:_password=hunter==\n",
			"npm config set registry https://b.test/ fund false; npm config get registry", "https://b.test/"},
		{"pip", ".config/pip/pip.conf", "[global]\nindex-url = https://me:hunter@r.test/simple\n",
			"pip config --user set global.timeout 5; pip config get global.index-url", "https://me:*@r.test/simple"},
		{"node", ".env", "", "echo A=1 >> .env; node --env-file=.env -p 'process.env.DB + process.env.A'",
			"*@db:5432/app1"},
		{"bash", ".envrc", "", "bash -n .envrc; echo parsed", "parsed"},
		{"python3", ".pypirc", "", `python3 -c 'import configparser
c = configparser.ConfigParser(); c.read(".pypirc"); c.write(open(".pypirc", "w")); print(c["own"]["password"])'`, "*"},
		{"python3", "terraform.tfstate", "", `python3 -m json.tool --sort-keys terraform.tfstate new
			mv new terraform.tfstate; cat terraform.tfstate`, `"result": "*"`},
		{"python3", "settings.xml", "", `python3 -c 'import xml.etree.ElementTree as x
print(x.parse("settings.xml").find(".//password").text)'`, "*"},
	} {
		t.Run(c.tool+" "+c.name, func(t *testing.T) {
			testenv.Need(t, c.tool)
			if c.original == "" {
				i := slices.IndexFunc(samples, func(s sample) bool { return s.name == c.name })
				c.original = samples[i].original()
			}
			if output := useCopy(t, c.name, c.original, c.script); !strings.Contains(output, withPlaceholders(c.want)) {
				t.Errorf("it printed:\n%s", output)
			}
		})
	}
}

func TestCurlReadsTheCopyOfNetrc(t *testing.T) {
	testenv.Need(t, "curl")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		_, _ = w.Write([]byte(user + " " + password))
	}))
	defer server.Close()
	output := useCopy(t, ".netrc", "machine 127.0.0.1 login me password hunter\n", "curl -sn "+server.URL)
	if output != "me cordon-placeholder" {
		t.Errorf("the server got %q", output)
	}
}

func TestOpenSSLReadsTheCertificateButNotTheKey(t *testing.T) {
	testenv.Need(t, "openssl")
	original := testenv.Shell(t, t.TempDir(), `openssl req -x509 -newkey ed25519 -nodes -subj /CN=mine -keyout key \
		-out certificate 2> log; openssl pkey -text -in key; cat certificate`)
	const script = "openssl x509 -noout -subject -in a.pem; openssl pkey -in a.pem && exit 1; cat a.pem"
	output := useCopy(t, "a.pem", original, script)
	if !strings.Contains(output, "mine") || !strings.Contains(output, "END PRIVATE KEY") ||
		strings.Contains(output, "priv:") || strings.Contains(output, strings.Split(original, "\n")[1]) {
		t.Errorf("it printed:\n%s", output)
	}
}
