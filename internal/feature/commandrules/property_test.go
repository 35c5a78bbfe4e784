package commandrules

import (
	"net/url"
	"os"
	"os/exec"
	"path"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/test/testenv"
)

// drawWord spells a word in one of the ways that a shell takes, and says if that is literal.
func drawWord(t *rapid.T, text string) (string, bool) {
	cut := rapid.IntRange(1, len(text)-1).Draw(t, "cut")
	head, tail := text[:cut], text[cut:]
	literal := []string{text, head + "'" + tail + "'", `"` + head + `"` + tail, head + `\` + tail, head + "\\\n" + tail,
		"$'" + head + "'" + tail, "{" + text + ",}"}
	dynamic := []string{head + "$(echo " + tail + ")", "${unset:-" + text + "}", head + "$empty" + tail}
	i := rapid.IntRange(0, len(literal)+len(dynamic)-1).Draw(t, "spelling")
	return append(literal, dynamic...)[i], i < len(literal)
}

// Whatever bash really runs, the verdict must have foreseen.
func TestVerdictsAgreeWithBash(t *testing.T) {
	testenv.Need(t, "bash", "xargs", "find")
	root := testenv.Tree(t, map[string]string{
		"bin/git": "#!/bin/sh\n[ \"$1\" = -C ] && shift 2\necho \"$1\" >> \"$LOG\"\n",
	})
	rules := rulesOf(link.DenyList, "git push")
	testenv.CheckSlowly(t, func(t *rapid.T) {
		git, plainGit := drawWord(t, "git")
		verb, plainVerb := drawWord(t, rapid.SampledFrom([]string{"push", "stash"}).Draw(t, "verb"))
		script := rapid.SampledFrom([]string{"%", "env A=b %", "nice -n 1 %", "command %", "timeout 60 %",
			"find . -maxdepth 0 -exec % ';'", "echo x | xargs %"}).Draw(t, "wrapper")
		script = strings.Replace(script, "%", git+rapid.SampledFrom([]string{" ", " -C push "}).Draw(t,
			"global")+verb+" push", 1)
		for _, form := range rapid.SliceOfN(rapid.SampledFrom([]string{
			"( % )", "{ %; }", ": && %", "false || %", ": | { %; }", `: "$( % )"`, "cat <( % )", "if :; then %; fi",
			"f() { %; }; (f)", "bash -c @", "bash <<< @",
			"(trap @ EXIT)", "echo @", ": <<< @", "x=@",
		}), 0, 3).Draw(t, "forms") {
			script = strings.NewReplacer("%", script, "@", printable.ShellWord(script)).Replace(form)
		}
		log := root + "/log"
		_ = os.Remove(log)
		cmd := exec.Command("bash", "-c", script)
		cmd.Dir, cmd.Env = root, []string{"PATH=" + root + "/bin:" + os.Getenv("PATH"), "LOG=" + log}
		output, _ := cmd.CombinedOutput()
		ran, _ := os.ReadFile(log)
		pushed, verdict := strings.Contains(string(ran), "push"), rules.Script(script, workspace)
		if (pushed && verdict.Outcome == Approved) || (!pushed && verdict.Outcome == Denied) || (plainGit &&
			plainVerb && verdict.Outcome == Unsure) {
			t.Fatalf("%s\nran %q and said %q, but the verdict is %+v", script, ran, output, verdict)
		}
	})
}

func TestGlobsAgreeWithTheLibrary(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		pattern, text := rapid.StringMatching(`[ab*?]{0,6}`).Draw(t, "pattern"),
			rapid.StringMatching(`[ab]{0,6}`).Draw(t, "text")
		want, _ := path.Match(pattern, text)
		if matches(pattern, text) != want {
			t.Fatalf("%q and %q: want %v", pattern, text, want)
		}
		// With a stretch unknown, the answer may be maybe but never the wrong one.
		from := rapid.IntRange(0, len(text)).Draw(t, "from")
		to := rapid.IntRange(from, len(text)).Draw(t, "to")
		if got := (word{text[:from] + hole + text[to:], opaque}).fits(pattern); got == known(!want) {
			t.Fatalf("%q and %q without %d to %d: got %d", pattern, text, from, to, got)
		}
	})
}

// With no r or w in a program, only e makes sed's --sandbox refuse it.
func TestSedProgramsAgreeWithSed(t *testing.T) {
	testenv.Need(t, "sed")
	pieces := append(strings.Fields(`s/a/b/ s,e,e, s/[/]/e/ y/e/f/ /e/ \,e, e e p g 1 $ ! { } ; ; :x bx a\ a # \`), " ",
		"\n")
	testenv.Check(t, func(t *rapid.T) {
		program := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 5).Draw(t, "pieces"), "")
		output, err := exec.Command("sed", "--sandbox", "-n", "-e", program, os.DevNull).CombinedOutput()
		found := len(sedUses(call{args: literals([]string{"-e", program})})) > 0
		if runs := strings.Contains(string(output), "sandbox mode"); found != runs && (runs || err == nil) {
			t.Fatalf("%q: found %v, and sed says %s", program, found, output)
		}
	})
}

// checkAnyScript holds for any text: nothing panics, and a denied command that comes first stays denied.
func checkAnyScript(t interface{ Fatalf(string, ...any) }, deny, allow *Rules, script string) {
	deny.Script(script, workspace)
	allow.Script(script, workspace)
	Simple(script)
	if argv := strings.Fields(strings.ReplaceAll(script, hole, "")); len(argv) > 0 {
		allow.Exec(Exec{Path: argv[0], Real: argv[0], Argv: argv, Dir: workspace, By: func(int) Process {
			return Process{"/bin/sh", "x", argv}
		}})
		deny.Argv(argv, workspace)
	}
	if got := deny.Script("git push\n"+script, workspace); got.Outcome != Denied {
		t.Fatalf("%q: %+v", script, got)
	}
}

func anyRules() (deny, allow *Rules) {
	deny = rulesOf(link.DenyList, paths.Dangerous, "rm -rf", "a ** b")
	allow = rulesOf(0, "*", "sh", "python", "git -c", "find -exec", "tar --to-command", "> a/*", "eval")
	return deny, allow
}

func TestAnyScript(t *testing.T) {
	deny, allow := anyRules()
	pieces := strings.Fields(
		`git tar find sed env xargs sh python curl ssh rm dd cd trap eval exec npx su fd chmod rsync config
		-c -C -I -S -e -m -o -x -- - --url= --to-c
		-exec alias.a= of= $x "$x" $( ) ( { } {a,} {} \; + ; && | > < <<< <<E E
		' " \ * [ ] ~ = / .. a '' ${x@P} $'\x' coproc submodule foreach`)
	testenv.Check(t, func(t *rapid.T) {
		var script string
		for _, piece := range rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 8).Draw(t, "pieces") {
			script += piece + rapid.SampledFrom([]string{" ", " ", "", "\n"}).Draw(t, "gap")
		}
		checkAnyScript(t, deny, allow, script)
	})
}

func FuzzScript(f *testing.F) {
	deny, allow := anyRules()
	for _, seed := range []string{
		`cd a && git -c alias.p="!x" p | xargs -I{} sh -c 'rm {}' > "$f"`,
		`find . -exec env -S 'tar xIf a b' \; ; curl --url=http://a@b/c <<E` + "\n$(x)\nE",
		`sed -e 's/a/b/e'; python -Wx -mpip install {a,b}[c]; ssh -oProxyCommand=x; [[ ${a[1]@P} ]]; ` +
			`declare -n a=$'\x41'`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, script string) { checkAnyScript(t, deny, allow, script) })
}

func TestHostsAreUnescapedAsInURLs(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		host := rapid.StringOf(rapid.RuneFrom([]rune("%%%25eEg.+é"))).Draw(t, "host")
		want, err := url.PathUnescape(host)
		if err != nil {
			want = host
		}
		if got := unescapeHost(host); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
