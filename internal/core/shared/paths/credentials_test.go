package paths

import (
	"strings"
	"testing"
)

var credentialNames = map[Format]string{
	DotenvFormat: `.env .env.local .env.json prod.env .dev.vars .dev.vars.staging .flaskenv .env~ .env.bak #.env#
		.env.local.bak .env-prod .env.pub .env.old.old`,
	GitConfigFormat: `.git/config .git/config.worktree .git/worktrees/a/config.worktree .git/modules/a/b/config
		bare.git/config etc/gitconfig .gitconfig`,
	ShellFormat:      `.envrc .envrc.local`,
	NpmrcFormat:      `.npmrc etc/npmrc .npmrc.bak`,
	YarnrcFormat:     `.yarnrc`,
	INIFormat:        `.pypirc pip.conf .aws/credentials`,
	PropertiesFormat: `gradle.properties`,
	NetrcFormat:      `.netrc _netrc`,
	PgpassFormat:     `.pgpass`,
	URLListFormat:    `.git-credentials`,
	HCLFormat:        `terraform.tfvars a.auto.tfvars`,
	JSONFormat: `a.tfvars.json terraform.tfstate terraform.tfstate.backup service-account.json .docker/config.json
		auth.json .mcp.json .vscode/mcp.json .cursor/mcp.json .claude/settings.local.json .gemini/settings.json
		opencode.jsonc`,
	TOMLFormat:   `bunfig.toml uv.toml .cargo/credentials .cargo/credentials.toml .codex/config.toml`,
	YAMLFormat:   `.yarnrc.yml .condarc .aider.conf.yml`,
	XMLFormat:    `conf/settings.xml NuGet.Config`,
	KeyFormat:    `a.pem config/master.key id_rsa id_ed25519_work a.p12 a.pfx a.jks`,
	OpaqueFormat: `.env.swp .env.local.swo .prod.env.swp ..env.un~`,
	NoFormat: `main.go env key .env.example .env.sample.bak .env-example .envrc.example id_rsa.pub id_rsa_test.go
		config config.json package.json settings.json Cargo.toml pom.xml .main.go.swp .environment ~ # .bak
		.git/refs/heads/config .git/modules/a/refs/heads/config src/modules/a/config`,
}

func TestCredentialFormat(t *testing.T) {
	for want, names := range credentialNames {
		for name := range strings.FieldsSeq(names) {
			spellings := []string{name, "/w/" + name}
			if want != NoFormat {
				spellings = append(spellings, strings.ToUpper(name))
			}
			for _, spelling := range spellings {
				var got Format
				allocations := testing.AllocsPerRun(1, func() { got = CredentialFormat(spelling) })
				if got != want || allocations > 0 {
					t.Errorf("%s has format %d, not %d, after %v allocations", spelling, got, want, allocations)
				}
			}
		}
	}
}

func TestTemplatesHaveNoFormat(t *testing.T) {
	for _, ending := range EnvTemplates {
		if CredentialFormat(".env."+ending) != NoFormat {
			t.Errorf(".env.%s has a format", ending)
		}
	}
}

func BenchmarkCredentialFormat(b *testing.B) {
	for b.Loop() {
		CredentialFormat("/home/me/app/src/components/index.tsx")
	}
}
