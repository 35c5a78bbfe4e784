package paths

import (
	"path"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

// spellings returns ways to write a name that a file system may take for the same.
func spellings(name string) []string {
	all := []string{name, strings.ToUpper(name), strings.NewReplacer("s", "\u017f", "k", "\u212a").Replace(name)}
	for _, ligature := range Ligatures {
		all = append(all, strings.ReplaceAll(name, ligature.Letters, ligature.Character))
	}
	return all
}

func TestEveryEntryIsProtected(t *testing.T) {
	wellFormed := regexp.MustCompile(`^([\w.-]+/){0,2}[\w.-]*\*?[\w.-]*$`)
	for _, protection := range Protections {
		if !wellFormed.MatchString(protection.Name) {
			t.Errorf("%q is not up to three ASCII elements, with at most one * in the last", protection.Name)
		}
		for _, name := range spellings(protection.Sample()) {
			if got := Match("/a/"+name, false); got == nil || *got != protection {
				t.Errorf("%q: got %v, want %v", name, got, protection)
			}
			if isFree := Match(name, true) == nil; isFree != protection.Has(FileOnly) {
				t.Errorf("%q as a folder: free is %v", name, isFree)
			}
			for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
				lead, _ := Lead("/a/" + dir)
				if _, starts := protection.Beyond(lead); lead == "" || !starts {
					t.Errorf("%q: got the lead %q", dir, lead)
				}
			}
		}
	}
}

func TestWhatOrdinaryWorkWritesIsFree(t *testing.T) {
	for name := range strings.FieldsSeq(`package.json Makefile .github/workflows/ci.yml .github/CODEOWNERS hooks
		.cargo/registry .cargo/audit.toml config.toml a.cargo/config .hg/store .hg/dirstate .jj/repo/store
		.jj/working_copy .kiro/specs .kiro/steering .yarn/cache .yarn/install-state.gz .pnp.cjs mise.lock promise.toml
		.mise/tasks mise-tasks lefthook.go lefthook .config .aider.chat.history.md .env.example node_modules/git
		.bin/git node_modules/.bin/tsc node_modules/.bin/node node_modules/.bin/which node_modules/.bin/git-cz`) {
		if got := Match(name, false); got != nil {
			t.Errorf("%s is protected as %s", name, got.Name)
		}
	}
}

// checkMatch compares Match with a plain reading of the table.
func checkMatch(t interface{ Fatalf(string, ...any) }, name string) {
	parts := strings.Split(strings.ToLower(WithoutLigatures(name)), "/")
	base, want := parts[len(parts)-1], false
	for _, p := range Protections {
		tail := strings.Join(parts[max(len(parts)-1-strings.Count(p.Name, "/"), 0):], "/")
		isNamed, _ := path.Match(p.Name, tail)
		want = want || (isNamed && (!p.Has(Dotenv) || IsDotenv(base)) && (!p.Has(Program) || IsShadowed(base)))
	}
	if got := Match(name, false) != nil; got != want {
		t.Fatalf("%q: protected is %v", name, got)
	}
}

func TestMatchAgreesWithTheTable(t *testing.T) {
	piece := rapid.SampledFrom([]string{
		"/", "/", ".", "*", "x", "mise", ".toml", "Config", "con\ufb01g", ".cargo/", ".jj/", "repo", ".env", ".sample",
		"node_modules/.bin/", "git", "-remote-", "lefthook", ".yml", ".code-workspace", "é",
	})
	testenv.Check(t, func(t *rapid.T) {
		checkMatch(t, strings.Join(rapid.SliceOfN(piece, 0, 5).Draw(t, "pieces"), ""))
	})
}

func FuzzMatch(f *testing.F) {
	f.Add("a/mise/config.x.toml")
	f.Fuzz(func(t *testing.T, name string) {
		// These are the characters that ToLower and a file system fold differently.
		if !strings.ContainsAny(name, "\u017f\u0130") {
			checkMatch(t, name)
		}
	})
}

func TestRestricts(t *testing.T) {
	for name, want := range map[string]bool{
		".claude/settings.json": true, "a/.Claude/Settings.Local.JSON": true, ".codex/rules/a.rules": true,
		"/ws/.github/hooks": true, ".github/hooks/a/b.json": true, "opencode.json": true,
		"": false, "settings.json": false, ".vscode/settings.json": false, ".claude/commands/a.md": false,
		"x.claude/settings.json": false, ".pi/extensions/gate.ts": true, ".pi/prompts/a.md": false,
	} {
		if got := Restricts(name); got != want {
			t.Errorf("%q: got %v", name, got)
		}
	}
	for _, name := range restricting {
		isProtected := false
		for at := name; at != "."; at = path.Dir(at) {
			isProtected = isProtected || Match(at, false) != nil
		}
		if !isProtected {
			t.Errorf("%s restricts a tool, but is not protected", name)
		}
	}
}

func TestIsShadowed(t *testing.T) {
	for name, want := range map[string]bool{
		"cordon": true, "GIT": true, "\u00dfh": true, "git-remote-x": true, "git-credential-store": true,
		"": false, "python3": false, "pip": false, "activate": false, "git-raw-commits": false, "shx": false,
	} {
		if got := IsShadowed(name); got != want {
			t.Errorf("%q: got %v", name, got)
		}
	}
}
