package protect

import (
	"path"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/testenv"
)

// expectClasses takes names that end in / for a folder, and in @ for a new link.
func expectClasses(t *testing.T, r *Rules, top string, want map[Class]string) {
	t.Helper()
	for class, names := range want {
		for name := range strings.FieldsSeq(names) {
			kind, isMarked := map[byte]uint32{'/': unix.S_IFDIR, '@': unix.S_IFLNK}[name[len(name)-1]]
			if !isMarked {
				kind = unix.S_IFREG
			}
			if got := r.Classify(top+"/"+strings.TrimRight(name, "/@"), kind); got.Class != class {
				t.Errorf("%s: got %v, want class %d", name, got, class)
			}
		}
	}
}

func TestEveryEntryHasItsClass(t *testing.T) {
	for _, protection := range paths.Protections {
		name, class := "a/"+protection.Sample(), Named
		switch {
		case protection.Has(paths.Fixed):
			class = Fixed
		case protection.Has(paths.Program):
			class = Listed
		case protection.Name == ".gitmodules":
			class = Modules
		}
		want := map[Class]string{class: name, Free: ""}
		for dir := path.Dir(name); dir != "a"; dir = path.Dir(dir) {
			want[class] += " " + dir + "@"
			want[Free] += " " + dir + "/ " + dir + "/other"
		}
		if protection.Has(paths.Everywhere) {
			want[class] += " node_modules/" + name
		} else {
			want[Free] += " node_modules/" + name
		}
		expectClasses(t, rulesFor("/no/such"), "/no/such", want)
	}
}

func TestPackageManagersKeepWorking(t *testing.T) {
	expectClasses(t, rulesFor("/no/such"), "/no/such", map[Class]string{
		Free: `node_modules/.bin/tsc@ node_modules/.bin/tsc node_modules/git@ node_modules/mise@ node_modules/a/.config@
			node_modules/.pnpm/a@1/node_modules/b@ node_modules/.pnpm/node_modules/.bin/ node_modules/a/bin/git
			node_modules/.bun/a@1/node_modules/.bin/b@ node_modules/a/cordon.toml .venv/lib/site-packages/a/mise.toml`,
		Listed: `node_modules/.bin/git@ node_modules/.bin/SH node_modules/.bin/git-remote-x node_modules/.bin@
			node_modules/a/node_modules/.bin/env .opencode/node_modules/.bin/git`,
		Named: "vendor/a/.envrc .git/info/lefthook-remotes/a/b.sh",
		Fixed: ".vscode/cordon.toml",
	})
}

func TestALeadMayBeAWritableFolder(t *testing.T) {
	r := rulesFor("/no/such", link.Rule{Kind: link.Guarded, Path: "/no/.cargo"})
	expectClasses(t, r, "/no/.cargo", map[Class]string{Named: "config.toml", Free: "registry/config.toml"})
}

func TestALinkAtALeadProtectsWhatItsEntriesReach(t *testing.T) {
	top := testenv.Tree(t, map[string]string{
		"a/.cargo": "->../via", "via": "->rust", "rust/config": "->../settings",
		"mise": "->tools", "tools/": "", ".github": "->absent",
		".jj": "->jj", "jj/repo": "->../store", "store/": "",
		"node_modules": "->deps", "deps/.bin": "->../bin", "bin/": "",
		"b/node_modules/.bin": "->../../more", "more/": "",
		"c/node_modules/p/.cargo": "->../../../free", "free/": "",
		"loop/.hg": "->.hg",
	})
	r := rulesFor(top)
	expectClasses(t, r, top, map[Class]string{Free: "rust/config.toml settings store/config.toml bin/git"})
	r.Approach(top + "/x")
	expectClasses(t, r, top, map[Class]string{
		Listed: `rust/config.toml rust/CONFIG settings tools/config.x.toml tools/conf.d/a.toml absent/hooks/a.json
			jj/workspace-config.toml store/config.toml deps/.bin@ bin/git more/sh`,
		Fixed: "via absent@",
		Free: `a/.cargo rust/other rust/a/config tools/tasks/a absent/workflows/a.yml store/op_heads/a deps/a/git
			bin/tsc free/config.toml`,
	})
}

func TestWithoutTheGuardTheRestOfALeadsTargetStaysWritable(t *testing.T) {
	top := testenv.Tree(t, map[string]string{".cargo": "->rust", "rust/config.toml": "", "rust/other": ""})
	found := rulesFor(top).Existing()
	if reason, isPinned := found[top+"/.cargo"]; !isPinned || reason != "" || found[top+"/rust/config.toml"] == "" {
		t.Errorf("found %v", found)
	}
}

func TestAFolderOnPathProtectsOnlyPrograms(t *testing.T) {
	programs := "{git,test," + strings.Join(paths.ShadowedPrefixes, "*,") + "*}"
	r := rulesFor("/no/such",
		link.Rule{Kind: link.Protected, Path: "/no/such/bin", Glob: programs, Text: "on PATH"},
		link.Rule{Kind: link.Protected, Path: "/no/such", Glob: "**/tools/" + programs, Text: "on PATH"})
	expectClasses(t, r, "/no/such", map[Class]string{
		Listed: "bin/git bin/GIT bin/test@ bin/git-remote-x tools/git a/tools/test",
		Free:   "bin/test/ bin/test/git bin/sh bin/other git a/tools/test/ a/tools/test/x",
	})
	if count := testing.AllocsPerRun(10, func() { r.Classify("/no/such/bin/other", unix.S_IFREG) }); count != 0 {
		t.Errorf("an ordinary path allocates %v times", count)
	}
}

func TestTrackedLeadsNeedNoSearch(t *testing.T) {
	testenv.Need(t, "git")
	top := testenv.Tree(t, map[string]string{"a/b/.cargo": "->../../rust"})
	testenv.Shell(t, top, "git init -q; git add .")
	r := rulesFor(top)
	r.examineFolder(top)
	expectClasses(t, r, top, map[Class]string{Listed: "rust/config.toml"})
}

func TestAnInstalledAgentCanBeUpgraded(t *testing.T) {
	top := testenv.Tree(t, map[string]string{
		"node_modules/.bin/codex": "->../codex/cli.js", "node_modules/codex/cli.js": "",
		"node_modules/.bin/git": "->../../wrapper", "wrapper": "",
	})
	r := rulesFor(top)
	r.Approach(top + "/x")
	expectClasses(t, r, top, map[Class]string{Free: "node_modules/codex/cli.js", Listed: "wrapper"})
}

func TestClassifyAllocatesNothing(t *testing.T) {
	r := rulesFor("/no/such")
	for name := range strings.FieldsSeq(".github/workflows/ci.yml node_modules/.bin/tsc .hg/store/data/é.i a.go") {
		name = "/no/such/" + name
		if count := testing.AllocsPerRun(10, func() { r.Classify(name, unix.S_IFREG) }); count != 0 {
			t.Errorf("%s allocates %v times", name, count)
		}
	}
}

func BenchmarkClassify(b *testing.B) {
	r := rulesFor("/no/such")
	for b.Loop() {
		r.Classify("/no/such/packages/app/src/components/index.tsx", unix.S_IFREG)
		r.Classify("/no/such/node_modules/.pnpm/a@1/node_modules/a/package.json", unix.S_IFREG)
	}
}
