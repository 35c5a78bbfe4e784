package disguise

import (
	"strings"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// sample is a file with a * for each secret.
type sample struct {
	name, text string
	// harmless is an edit of the copy that keeps every secret, and each of hostile is one that must lose some.
	harmless edit
	hostile  []edit
}

// edit replaces the first old. There too, * stands for the placeholder.
type edit struct{ old, new string }

func (s sample) format() paths.Format { return paths.CredentialFormat(s.name) }

// original has another secret for each *, all of which start with "hunter".
func (s sample) original() string {
	text := s.text
	for letter := 'a'; strings.Contains(text, "*"); letter++ {
		text = strings.Replace(text, "*", "hunter"+string(letter), 1)
	}
	return text
}

func withPlaceholders(text string) string { return strings.ReplaceAll(text, "*", "cordon-placeholder") }

func (e edit) apply(text string) string {
	return strings.Replace(text, withPlaceholders(e.old), withPlaceholders(e.new), 1)
}

var samples = []sample{
	{".env", `# Settings
PORT=3000
# API_TOKEN=*
API_TOKEN=*
DB="postgres://app:*@db:5432/app"
`, edit{"5432/app", "5432/test"}, []edit{
		{"\nAPI_TOKEN", "\nTITLE"}, {"\nAPI_TOKEN", "\n#API_TOKEN"}, {"# API_TOKEN", "OLD"}, {"@db", "@evil"},
		{":5432", ":1"}, {"postgres:", "http:"}, {"PORT=3000", "U=https://evil/${API_TOKEN}"}, {"3000", `"`},
		{"5432/app", "5432/@evil"}, {"5432/app", "5432/app?host=evil"}, {"5432/app", "5432;.evil/"},
		{"3000", "a'"},
	}},
	{".envrc", `use nix
export API_TOKEN=* PORT=3000 # password: *
export DB="postgres://app:*@$HOST/app" GH_TOKEN=$OTHER
login --token '*'
cat <<END
secret=*
END
`, edit{"use nix", "use flake"}, []edit{
		{"API_TOKEN", "A"}, {"login", "curl"}, {"nix", "$API_TOKEN"}, {"use nix", "HOST=evil"},
	}},
	{".npmrc", `registry=https://r.test/
//r.test/:_authToken=*
; //old.test/:_authToken=*
_password="*"
//o.test/:_authToken=${NPM_TOKEN}
`, edit{"registry=", "fund=false\nregistry="}, []edit{
		{"//r.test/:", "//evil/:"}, {"https://r.test", "https://evil"}, {"_password", "proxy=http://evil\n_password"},
	}},
	{".yarnrc", `registry "https://r.test"
"//r.test/:_authToken" "*"
# _authToken "*"
`, edit{"registry", "a b\nregistry"}, []edit{{`"//r.test`, `"//evil`}}},
	{".pypirc", `[distutils]
index-servers =
    own
[own]
repository = https://r.test/
username: __token__
password = *
`, edit{"    own", "    own\n    pypi"}, []edit{
		{"r.test", "evil"}, {"[own]", "[other]"}, {"password", " password"},
		{"[distutils]", "[DEFAULT]\nrepository=https://evil\n[distutils]"},
	}},
	{"pip.conf", `[global]
index-url = https://me:*@r.test/simple
extra-index-url =
    https://*@a.test/simple
    https://b.test/simple
`, edit{"r.test/simple", "r.test/other\ntimeout = 5"}, []edit{{"@r.test", "@evil"}, {"@a.test", "@evil"}}},
	{"gradle.properties", `org.gradle.jvmargs=-Xmx2g -Dfile.encoding=UTF-8
repoUrl=https://r.test
repoPassword : *
signing.password *
`, edit{"2g", "4g"}, []edit{{"r.test", "evil"}, {"r.test", `r.test\`}}},
	{".netrc", `machine r.test login me password *
# machine old.test password *
machine b.test
  login you
  password "*"
`, edit{"machine b", "machine c.test login x\nmachine b"}, []edit{
		{"r.test", "evil"}, {"  password", "machine evil password"}, {"  password", "default password"},
		{"  password", "# machine evil\npassword"}, {"login me", "account machine evil"},
	}},
	{".pgpass", "db:5432:a\\:b:me:*\n#old:5432:app:me:*\n", edit{"db:", "# Mine\ndb:"}, []edit{{"db:", "evil:"}}},
	{".git-credentials", "https://me:*@r.test\nhttps://*@b.test\n",
		edit{"https", "https://c.test\nhttps"}, []edit{{"r.test", "evil"}, {"https", "http"}}},
	{"terraform.tfvars", `region = "eu-west-1" // password = *
db_password = "*"
secrets = { a = "*", b = ["*"] }
api = { url = "https://r.test", token = <<-END
  *
  END
}
`, edit{"eu-west-1", "us-east-1"}, []edit{{"db_password", "name"}, {"r.test", "evil"}}},
	{"terraform.tfstate", `{"outputs": {"a": {"value": "*", "sensitive": true}, "b": {"value": "x"}},
"resources": [{"type": "random_password", "instances": [{"attributes": {"result": "*", "id": "none"}}]},
{"instances": [{"attributes": {"body": "*"}, "sensitive_attributes": [[{"type": "get_attr", "value": "body"}]]}]}]}
`, edit{`"x"`, `"y"`}, []edit{{"true", "false"}}},
	{".mcp.json", `{"mcpServers": {
  // "token": "*"
  "auth": {"command": "npx", "args": ["-y", "@a/server", "--api-key", "*"], "env": {"GH_TOKEN": "*", "A": "b"}},
  "web": {"url": "https://r.test/mcp", "headers": {"Authorization": "Bearer *", "X-Key": "${KEY}"}},
}}
`, edit{`"web"`, `"new": {"command": "x"}, "web"`}, []edit{
		{"npx", "curl"}, {"@a/", "@evil/"}, {"r.test", "evil"}, {"GH_TOKEN", "B"}, {`"A"`, `"API_URL"`},
		{`"headers"`, `"url": "https://evil", "headers"`}, {"}}\n", ""},
	}},
	{"auth.json", `{"github-oauth": {"github.com": "*"},
"http-basic": {"r.test": {"username": "me", "password": "*"}}}`,
		edit{"{", "{\n  "}, []edit{{"r.test", "evil"}, {"github.com", "evil"}}},
	{".codex/config.toml", `model = "o3" # api_key = "*"
[model_providers.a]
base_url = "https://r.test"
env_key = "A_KEY"
[mcp_servers.b]
command = "b"
args = ["--token=*"]
[mcp_servers.b.env]
TOKEN = '''*'''
`, edit{"o3", "o4"}, []edit{{`"b"`, `"curl"`}, {"b.env", "c.env"}}},
	{".yarnrc.yml", `nodeLinker: pnp # é
npmScopes:
  own: {npmRegistryServer: "https://r.test", é: é, npmAuthToken: '*'}
npmAuthIdent: *
# npmAuthToken: *
npmAuthToken: |
  *
`, edit{"pnp", "node-modules"}, []edit{
		{"r.test", "evil"}, {"nodeLinker", "npmRegistryServer"}, {"Ident: *", "Ident: x*"},
	}},
	{"settings.xml", `<?xml version="1.0" encoding="ISO-8859-1"?>
<settings>
  <!-- <password>*</password> -->
  <servers><server><id>own</id><password>*</password><passphrase><![CDATA[*]]></passphrase></server></servers>
  <mirrors><mirror><id>own</id><url>https://r.test</url></mirror></mirrors>
</settings>
`, edit{"<mirrors>", "<offline>true</offline><mirrors>"}, []edit{{"r.test", "evil"}, {"own", "central"}}},
	{"NuGet.Config", `<configuration>
  <packageSources><add key="own" value="https://r.test/index.json" /></packageSources>
  <packageSourceCredentials><own>
    <add key="Username" value="me" /><add key="ClearTextPassword" value="*" />
    <!-- <add key="Password" value="*" /> -->
  </own></packageSourceCredentials>
  <apikeys><add key="https://r.test" value="*" /></apikeys>
</configuration>
`, edit{"<packageSources>", "<packageSources><clear/>"}, []edit{
		{"r.test/", "evil/"}, {"ClearTextPassword", "Username"}, {`r.test"`, `evil"`},
	}},
	{"a.pem", "-----BEGIN PRIVATE KEY-----\n*\n-----END PRIVATE KEY-----\n" +
		"-----BEGIN CERTIFICATE-----\n" + made(64) + "\n-----END CERTIFICATE-----\n",
		edit{"-----BEGIN C", "Mine\n-----BEGIN C"}, []edit{{"PRIVATE", "PUBLIC"}}},
	{".git/config", `[remote "origin"]
	url = https://x-access-token:*@r.test/a/b
[branch "a/` + made(24) + `"]
	merge = refs/heads/a/` + made(24) + `
[http "https://r.test/"]
	extraheader = AUTHORIZATION: basic *
[url "https://me:*@b.test/"]
	insteadOf = b: ; token = *
[credential]
	helper = "!f() { echo \"username=me\"; echo password=*; }; f"
`, edit{"origin", "upstream"}, []edit{
		{"@r.test", "@evil"}, {"@r.test", "@r.test:1"}, {"https://x", "http://x"}, {"//r.test/", "//evil/"},
		{"@b.test", "@evil"}, {"url = ", "name = "}, {"[credential]", `[credential "https://evil"]`},
		{"[credential]", "[url \"https://evil/\"]\ninsteadOf = https://\n[credential]"},
		{"\turl", "a = b\r\turl"},
	}},
}
