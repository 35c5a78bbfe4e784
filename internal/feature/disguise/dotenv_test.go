package disguise

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/testenv"
)

func made(size int) string { return strings.Repeat("aB3dE7gH9", size)[:size] }

func disguised(text string) string {
	shown, _ := File(paths.DotenvFormat, []byte(text), nil)
	return string(shown)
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
# The port: see https://example.com/docs, or ask about python3
HEADER="Bearer ${API_TOKEN}"
JWT_ALG=HS256
JWT_EXPIRATION_TIME=3600
TOKENIZER=bert
TOOL="/nix/store/0c4x7k2m9p1q8r5s3v6w-tool/bin/tool --out /tmp/run1234567890"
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

// In each copy, * stands for the placeholder.
var dotenvCopies = [][2]string{
	{"export DB_PASSWORD = 'hunter2' # or hunter3\n", "export DB_PASSWORD = '*' # or *\n"},
	{"apiKey: hunter2\n", "apiKey: *\n"},
	{"# OLD=hunter2\nhunter2\n", "# OLD=*\n*\n"},
	{"# API_KEY=hunter two\n", "# API_KEY=*\n"},
	{"PIN=4821\n", "PIN=0000\n"},
	{"SSL_KEY=/hunter/a.b\nTOKEN=x\nPW=#hunter\n", "SSL_KEY=*\nTOKEN=*\nPW=*\n"},
	{"TOKEN=${A:-x}\nSECRET=https://hunter\n", "TOKEN=*\nSECRET=*\n"},
	{"A=postgres://app:hunter/2@db:5432/app\n", "A=postgres://app:*@db:5432/app\n"},
	{"A='postgres://app:my hunter@db/app'\n", "A='postgres://app:*@db/app'\n"},
	{"A=https://hunter@errors.test/42\n", "A=https://*@errors.test/42\n"},
	{"A=https://a.test/x?token=hunter&b=c\n", "A=https://a.test/x?token=*&b=c\n"},
	{"A=jdbc:sqlserver://db;password=hunter\n", "A=jdbc:sqlserver://db;password=*\n"},
	{"WEBHOOK_URL=https://a.test/hunter\n", "WEBHOOK_URL=https://a.test/*\n"},
	{"A=\"User=a;Pwd=hunter\"\n", "A=\"User=a;Pwd=*\"\n"},
	{"A='{\"token\":\"hunter\",\"b\":2}'\n", "A='{\"token\":\"*\",\"b\":2}'\n"},
	{"A=me:hunter@tcp(db)\n", "A=*\n"},
	{"A=" + made(18) + "\n", "A=*\n"},
	{"A=\"one\nB=hunter\\\"\"\nC=1\n", "A=\"*\"\nC=1\n"},
	{"TOKEN=\"a\"hunter\n", "TOKEN=*\n"},
	{"A=-----BEGIN X-----\nhunter=\n-----END X-----\nB=2\n", "A=*\nB=2\n"},
	{"APP_KEY=base64:" + made(43) + "=\n", "APP_KEY=base64:cordonplaceholder" + strings.Repeat("A", 26) + "=\n"},
	{"adminPw=hunter\nPASSWORD=$HUNTER2\n", "adminPw=*\nPASSWORD=*\n"},
	{"A=me/hunter@db:1/x\n", "A=*\n"},
	{made(22) + "==\n", ""},
}

func TestDotenvCopies(t *testing.T) {
	for _, pair := range dotenvCopies {
		if got := disguised(pair[0]); got != strings.ReplaceAll(pair[1], "*", "cordon-placeholder") {
			t.Errorf("%q became %q", pair[0], got)
		}
	}
}

func TestNoTextUncoversALaterSecret(t *testing.T) {
	part := rapid.SampledFrom([]string{"A", "=", "\"", "'", "`", "\\", "\n", "\r", " ", "#", "export ", "://", "@",
		": ", "-----BEGIN", "-----END"})
	testenv.Check(t, func(t *rapid.T) {
		before := strings.Join(rapid.SliceOf(part).Draw(t, "before"), "")
		if got := disguised(before + "\nA_TOKEN=hunter\n"); strings.Contains(got, "hunter") {
			t.Fatalf("%q became %q", before, got)
		}
	})
}
