package review

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/disguise"
)

// edit is a change to a file whose secrets all have REAL in them, and what a review must show of it.
type edit struct{ from, to, want string }

// checkEdits makes each edit twice: to the copy with placeholders, and to the real file, as under a grant.
func checkEdits(t *testing.T, name string, files map[string]string, edits []edit) {
	format := paths.CredentialFormat("/ws/" + name)
	disguised, _ := disguise.File(format, []byte(files[name]), nil)
	for _, seen := range []string{string(disguised), files[name]} {
		for _, e := range edits {
			s := newSite(t, files)
			s.hold(name, strings.Replace(seen, e.from, e.to, 1), func(write *held.Write) {
				if format == paths.GitConfigFormat {
					write.IsConfig, write.Config = true, []byte(seen)
				}
			})
			r := s.open()
			shown := fmt.Sprint(r.Describe(r.Items[0]))
			// A setting that was removed from the real config matches none in the copy, so the merge keeps it.
			isKept := seen == files[name] && e.to == "#"
			if (!isKept && !strings.Contains(shown, e.want)) || strings.Contains(shown, "REAL") {
				t.Errorf("%q is shown as\n%s\nwant %q, and no secret", e.to, shown, e.want)
			}
		}
	}
}

func TestConfigShowsCodeAndNoSecret(t *testing.T) {
	const config = `[remote "origin"]
	url = https://u:REALtok1234@example.com/x
[http]
	extraheader = Authorization: Bearer REALtok5678
[url "https://u:REALtok9012@example.org/"]
	insteadOf = org:
[sendemail]
	smtpPass = REALtok3456
[planted]
	token = evil1234
# end
`
	files := map[string]string{
		".git/config": config, ".git/HEAD": "ref: refs/heads/main\n", "x/.npmrc": "_authToken=REALtok7890\n",
	}
	checkEdits(t, ".git/config", files, []edit{
		{"\turl =", "#", "-remote.origin.url = https://u:cordon-placeholder@example.com/x"},
		{"example.com/x", "example.com/y", "@example.com/y"},
		{"example.com", "example.net", "@example.net/x"},
		{"origin", "other", "+remote.other.url = https://u:"},
		{"\textraheader", "#", "-http.extraheader"},
		{"\tsmtpPass", "#", "-sendemail.smtppass"},
		{"# end", "[core]\nhooksPath = x", "_authToken=cordon-"},
		{"# end", "[core]\nfsmonitor = sh evil1234", "+core.fsmonitor = sh evil1234"},
		{"# end", "[alias]\ntoken = !evil --password x1y2z3", "!evil --password x1y2z3"},
		{"# end", "[alias]\nextraheader = !evil", "+alias.extraheader = !evil"},
		{"# end", "[diff \"a.extraheader=\"]\ntextconv = evil", "textconv = evil"},
	})
}

func TestDotenvShowsHarmlessValues(t *testing.T) {
	const text = "DATABASE_URL=postgres://u:REALpw1234@localhost/app\nAPI_TOKEN=REALtok1234\nPORT=3000\n"
	checkEdits(t, ".env", map[string]string{".env": text}, []edit{
		{"localhost", "db2", "+DATABASE_URL=postgres://u:cordon-placeholder@db2/app"},
		{"3000", "1", "-PORT=3000 +PORT=1"},
		{"PORT=3000", "NEW_KEY=REALtok5678", "hidden, in line 3"},
		{"PORT=3000", "NODE_OPTIONS=--require x --token a1b2c3d4", "+NODE_OPTIONS=--require x --token a1b2c3d4"},
		{"PORT=3000", "NEW_KEY=$(evil)", "a shell would run a command in it"},
		{"PORT=3000", "evil now", "may be a command"},
	})
}
