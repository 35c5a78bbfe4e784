package disguise

import (
	"bytes"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/test/testenv"
)

func eachSetting(list string, check func(gitconfig.Setting)) {
	for line := range strings.Lines(strings.TrimSpace(list)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		check(gitconfig.Setting{Key: key, Value: value})
	}
}

func TestEverydayGitSettingsAreNoSecrets(t *testing.T) {
	eachSetting(`
		alias.lg log --graph --pretty=format:'%Cred%h%Creset -%C(yellow)%d%Creset %s %Cgreen(%cr)' --abbrev-commit
		alias.ls log --pretty=%h%x09%an%x09%ad%x09%s --date=format:%Y-%m-%dT%H:%M:%S
		alias.new log HEAD@{1}..HEAD@{0}
		alias.last diff HEAD^1..HEAD
		alias.undo reset --soft HEAD~1
		alias.all diff 4b825dc642cb6eb9a060e54bf8d69288fbee4904
		alias.pw push --force-with-lease
		alias.key config user.signingkey
		alias.pr !f() { git fetch -fu ${2:-origin} refs/pull/$1/head:pr/$1 && git checkout pr/$1; }; f
		alias.gone !git fetch -p && git branch -vv | awk '/: gone]/{print $1}' | xargs git branch -D
		alias.up !git push -u origin HEAD:refs/for/main
		alias.recent for-each-ref --sort=-committerdate --format='%(refname:short) %(committerdate:iso8601)' refs/heads/
		alias.gi !gi() { curl -sL https://www.example.test/developers/gitignore/api/$@ ;}; gi
		alias.me !curl -H "Authorization: Bearer $GITHUB_TOKEN" https://api.example.test/user
		alias.hub !git clone git@example.test:ada/$1.git
		alias.aliases !git config --get-regexp '^alias\.' | sed 's/^alias\.\([^ ]*\) /\1 = /' | sort
		alias.wip !git add -A; git commit --no-verify --no-gpg-sign -m "--wip-- [skip ci]"
		alias.dm !git branch --merged | grep -v '\*' | xargs -n 1 git branch -d
		alias.big !git rev-list --objects --all | sort --numeric-sort --key=2 | tail
		filter.lfs.clean git-lfs clean -- %f
		filter.nbstripout.clean "/opt/conda/bin/python3.11" -m nbstripout
		filter.nbstripout.extrakeys metadata.kernelspec metadata.language_info.version
		filter.secret.clean git-crypt clean
		diff.sopsdiffer.textconv sops -d
		merge.npm.driver npx npm-merge-driver merge %A %O %B %P
		delta.syntax-theme base16-256
		delta.minus-style syntax "#3f0001"
		color.diff.meta 11
		trailer.sign.key Signed-off-by
		user.signingkey 3AA5C34371567BD2
		github.user ada1815
		sendemail.smtpuser ada@example.test
		secrets.patterns (A3T[A-Z0-9]|AKIA|AGPA)[A-Z0-9]{16}
		secrets.providers git secrets --aws-provider
		core.pager less -FRX
		http.sslverify false
		url.ssh://git@example.test/.insteadof ex:
	`, func(s gitconfig.Setting) {
		if (Files{}).IsSecretSetting(s) {
			t.Errorf("%s = %s counts as a secret", s.Key, s.Value)
		}
	})
}

func TestASecretIsFoundUnderAnyGitKey(t *testing.T) {
	eachSetting(`
		github.token hunter
		github.oauth-token hunter
		hub.oauthtoken hunter
		jira.password hunter
		openai.apikey hunter
		tokens.gitlab hunter
		tool.secret.value hunter
		tool.id 9f31c07b5d2e48a1b6c0
		secrets.patterns hunter2
		alias.a !TOKEN=hunter deploy
		alias.a !deploy --password hunter
		alias.a !curl -u ada:hunter https://example.test
		alias.a !curl -uada:hunter https://example.test
		alias.a !curl -sSu ada:hunter https://example.test
		alias.a !curl -H 'Authorization: token hunter' https://example.test
		alias.a !curl -H 'PRIVATE-TOKEN: hunter' https://example.test
		alias.a -c http.extraHeader='Authorization: Bearer hunter' push
		alias.a !sshpass -p hunter ssh example.test
		alias.a !curl https://example.test/?token=hunter
		filter.crypt.clean openssl enc -aes-256-cbc -pass pass:hunter
		filter.crypt.clean openssl enc -aes-256-cbc -k hunter
		remote.origin.url https://hunter@example.test/a
		url.https://ada:hunter@example.test/.insteadof ex:
		url.https://example.test/.insteadof https://ada:hunter@example.test/
	`, func(s gitconfig.Setting) {
		if !(Files{}).IsSecretSetting(s) {
			t.Errorf("%s = %s counts as no secret", s.Key, s.Value)
		}
	})
}

func TestATokenIsFoundAnywhereInASettingOrAScript(t *testing.T) {
	keys := []string{"alias.a", "user.name", "pretty.a", "core.hookspath", "trailer.a.key", "a.b", "secrets.allowed"}
	testenv.Check(t, func(t *rapid.T) {
		token := "ghp_" + rapid.StringMatching(`[A-Za-z0-9]{36}`).Draw(t, "token")
		text := rapid.StringMatching(`([a-z!%$]{1,6}[ ="':/])?`).Draw(t, "before") + token +
			rapid.StringMatching(`([ "'@][a-z$*]{0,5})?`).Draw(t, "after")
		if !(Files{}).IsSecretSetting(gitconfig.Setting{Key: rapid.SampledFrom(keys).Draw(t, "key"), Value: text}) {
			t.Fatalf("%s counts as no secret", text)
		}
		if shown, _ := (Files{}).Scrub([]byte("#!/bin/sh\n" + text)); bytes.Contains(shown, []byte(token)) {
			t.Fatalf("got %s", shown)
		}
	})
}

const ordinaryHook = `#!/bin/sh
against=4b825dc642cb6eb9a060e54bf8d69288fbee4904
token=$(cat "$file")
key=user.email
git diff --cached | grep -E -e '-----BEGIN RSA PRIVATE KEY-----' -e 'ghp_[A-Za-z0-9]{36}' -e 'password=[a-z0-9]+'
curl "https://$USER:$PASS@example.test"
curl -u "$USER:$PASS" https://example.test/git-hooks/4b825dc642cb6eb9a060e54bf8d69288fbee4904 | sort -u a:b
mysql -p database; mkdir -p reports; sshpass -e ssh -p 2222 example.test
docker run -u 1000:1000 -p 8080:80 linter
printf "Enter password: "; read -r word; echo "thank you"
grep -e 'secret=' --quiet -e 'token:' "$file"
SECRET='AKIA[0-9A-Z]{16}' HAS_TOKEN=false PASS="all passed" API_KEY=~/.keys/api
TOKEN="${TOKEN:-$OTHER_TOKEN}"
: "${API_TOKEN:?must be set}"
password = getpass(); lex(token=current); if token == "import": pass
`

func TestASecretIsFoundInAScript(t *testing.T) {
	for _, line := range []string{
		`curl -u ada:hunter https://example.test`,
		"curl -s \\\n  --user 'ada:hunter' https://example.test",
		`r=$(/usr/bin/curl --user=ada:hunter https://example.test)`,
		`sshpass -p hunter ssh example.test`,
		`sshpass -p 'the hunter' ssh example.test`,
		`mysql -phunter shop`,
		`docker login -u ada -p hunter`,
		`export JIRA_PASSWORD="hunter"`,
		`JIRA_PASS=hunter`,
		`PASSWORD='the hunter, pa$$word!'`,
		`API_KEY="a_b.c%hunter"`,
		`: ${API_TOKEN:=hunter}`,
		`TOKEN="${TOKEN:-hunter}"`,
		`{"user": "ada", "password": "hunter"}`,
		`token: str = "hunter"`,
		`my %login = (password => 'hunter');`,
		`curl -d @- https://hooks.chat.test/services/T0/B0/hunter`,
		`post("https://chat.test/api/webhooks/1/hunter")`,
	} {
		shown, _ := Files{}.Scrub([]byte("#!/bin/sh\n" + line + "\necho done\n"))
		if bytes.Contains(shown, []byte("hunter")) || !bytes.HasSuffix(shown, []byte("\necho done\n")) {
			t.Errorf("got %s", shown)
		}
	}
}

func TestAnOrdinaryHookIsShownAsItIs(t *testing.T) {
	if shown, canShow := (Files{}).Scrub([]byte(ordinaryHook)); !canShow || string(shown) != ordinaryHook {
		t.Errorf("got %s", shown)
	}
}

func FuzzScrub(f *testing.F) {
	f.Add(ordinaryHook)
	f.Add("TOKEN=made-up-9f31c07b; curl -u a:b https://a:b@example.test")
	f.Fuzz(func(t *testing.T, text string) {
		Files{}.IsSecretSetting(gitconfig.Setting{Key: "alias.a", Value: text})
		shown, _ := Files{}.Scrub([]byte(text))
		if bytes.Count(shown, []byte("\n")) > strings.Count(text, "\n") {
			t.Fatalf("got %q", shown)
		}
	})
}
