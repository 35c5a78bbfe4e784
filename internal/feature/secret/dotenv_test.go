package secret

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func disguised(text string) string {
	shown, _ := Disguise(text, func(_, _ string) (string, bool) { return "", false })
	return shown
}

func TestHarmlessValuesStay(t *testing.T) {
	for line := range strings.Lines(`export NODE_ENV=production
PORT=3000
APP_NAME="My App"
EMPTY=
API_KEY=
AUTH_ENABLED=true
TOKEN_TTL=3600
MAX_TOKENS=4096
MODEL=claude-sonnet-4-5-20250929
API_URL=https://api.example.com/v1?format=json
AUTH_URL=http://auth:8080/login
DB=postgres://app@localhost:5432/app_dev
DB2=postgres://app:${DB_PASSWORD}@db/app
SECRET=${OTHER}
MAIL_FROM='Support <help@example.com>'
KEY_FILE=/etc/app/server.key
SSL_KEY=./keys/server.pem
JWT_ALG=HS256
JWT_EXPIRATION_TIME=3600
TOKENIZER=bert
PROJECT=myproject2024
CDN=https://cdn.example.com/react@18/index.js
AWS_REGION=eu-west-1
FOLDER='C:\'
COLOUR="#ff8800"
`) {
		if got := disguised(line); got != line {
			t.Errorf("%q became %q", line, got)
		}
	}
}

// Each sample holds "hunter", or a made key.
var secretSamples = map[string]string{
	"export DB_PASSWORD = 'hunter2' # or hunter3\n":        "export DB_PASSWORD='cordon-placeholder'\n",
	"apiKey: hunter2\n":                                    "apiKey=cordon-placeholder\n",
	"# OLD=hunter2\nhunter2\n":                             "",
	"PIN=4821\n":                                           "PIN=0000\n",
	"A=postgres://app:hunter/2@db:5432/app\n":              "A=postgres://app:cordon-placeholder@db:5432/app\n",
	"A=https://hunter@errors.test/42\n":                    "A=https://cordon-placeholder@errors.test/42\n",
	"A=https://a.test/x?token=hunter\n":                    "A=https://a.test/cordon-placeholder\n",
	"WEBHOOK_URL=https://a.test/hunter\n":                  "WEBHOOK_URL=https://a.test/cordon-placeholder\n",
	"A=\"User=a;Pwd=hunter\"\n":                            "A=\"cordon-placeholder\"\n",
	"A=me:hunter@tcp(db)\n":                                "A=cordon-placeholder\n",
	"A=" + made(18) + "\n":                                 "A=cordon-placeholder\n",
	"A=\"one\nB=hunter\\\"\"\nC=1\n":                       "A=\"cordon-placeholder\"\nC=1\n",
	"TOKEN=\"a\"hunter\n":                                  "TOKEN=cordon-placeholder\n",
	"A=-----BEGIN X-----\nhunter=\n-----END X-----\nB=2\n": "A=cordon-placeholder\nB=2\n",
	"APP_KEY=base64:" + made(43) + "=\n": "APP_KEY=base64:cordonplaceholder" + strings.Repeat("A",
		26) + "=\n",
	"adminPw=hunter\nPASSWORD=$HUNTER2\n": "adminPw=cordon-placeholder\nPASSWORD=cordon-placeholder\n",
	"A=me/hunter@db:1/x\n":                "A=cordon-placeholder\n",
	made(22) + "==\n":                     "",
}

func TestSecretsGoHoweverAFileIsSaved(t *testing.T) {
	for text, want := range secretSamples {
		for _, saved := range []string{
			text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), strings.TrimSpace(text),
		} {
			if got := disguised(saved); got != want {
				t.Errorf("%q became %q", saved, got)
			}
		}
	}
}

// checkDisguise holds that a value under a secret's name never shows, whatever comes before it.
func checkDisguise(t rapid.TB, before string) {
	if got := disguised(before + "\nA_TOKEN=hunter\n"); strings.Contains(got, "hunter") &&
		!strings.Contains(before, "hunter") {
		t.Fatalf("%q became %q", before, got)
	}
}

func TestNoTextUncoversASecret(t *testing.T) {
	part := rapid.SampledFrom([]string{"A", "=", "\"", "'", "`", "\\", "\n", "\r", " ", "#", "export ", "://", "@",
		": ", "-----BEGIN", "-----END"})
	testenv.Check(t, func(t *rapid.T) { checkDisguise(t, strings.Join(rapid.SliceOf(part).Draw(t, "before"), "")) })
}

func FuzzDisguise(f *testing.F) {
	for text := range secretSamples {
		f.Add(strings.ReplaceAll(text, "hunter", "other"))
	}
	f.Fuzz(func(t *testing.T, before string) { checkDisguise(t, before) })
}
