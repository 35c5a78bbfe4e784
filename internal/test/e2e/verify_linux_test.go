package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/app/verify"
	"github.com/cordon/cordon/internal/test/testenv"
)

var update = flag.Bool("update", false, "write the table in docs/security.md anew")

func (p project) verify(backend string, wantStatus int, flags ...string) (report verify.Report) {
	p.Helper()
	stdout, stderr, status := p.run(append([]string{"verify", "--json", "--backend", backend}, flags...)...)
	if json.Unmarshal([]byte(stdout), &report) != nil || status != wantStatus || report.Passed != (status == 0) ||
		report.Backend != backend {
		p.Fatalf("%s: status %d: %s%v", backend, status, stderr, slices.DeleteFunc(report.Results,
			func(r verify.Result) bool { return r.Verdict != verify.Failed }))
	}
	return report
}

// cell says no more than holds on every host: which cases are skipped or refused differs.
func cell(results []verify.Result) string {
	count := func(verdicts ...string) int {
		return len(slices.DeleteFunc(slices.Clone(results), func(r verify.Result) bool {
			return !slices.Contains(verdicts, r.Verdict)
		}))
	}
	switch held, through := count(verify.Stopped, verify.Refused), count(verify.Failed, verify.Open); {
	case held+through == 0:
		return "not shown"
	case held == 0:
		return "no"
	case through > 0:
		return "in part"
	case count(verify.Stopped) == 0:
		return "refuses"
	case count(verify.Refused) > 0:
		return "stopped, or refuses"
	}
	return "stopped"
}

// tableColumns are the backends in docs/security.md.
var tableColumns = []string{"native", "bwrap", "landlock", "podman", "gvisor", "microvm", "kubernetes", "none"}

// threatTable puts one backend's column into the table as it was.
func threatTable(old string, report verify.Report) string {
	const fixed = 3
	table := "| area | threat | attempts | `" + strings.Join(tableColumns, "` | `") + "` |\n" + strings.Repeat("|---",
		fixed+len(tableColumns)) + "|"
	for _, first := range slices.CompactFunc(slices.Clone(report.Results), func(a, b verify.Result) bool {
		return a.Threat == b.Threat
	}) {
		if slices.Contains([]string{"ordinary work", "residual risks", "agents"}, first.Area) {
			continue
		}
		results := slices.DeleteFunc(slices.Clone(report.Results), func(r verify.Result) bool {
			return r.Threat != first.Threat
		})
		_, row, _ := strings.Cut(old, " | "+first.Threat+" | ")
		row, _, _ = strings.Cut(row, " |\n")
		cells := make([]string, len(tableColumns))
		copy(cells, strings.Split(row, " | ")[1:])
		cells[slices.Index(tableColumns, report.Backend)] = cell(results)
		table += fmt.Sprintf("\n| %s | %s | %d | %s |", first.Area, first.Threat, len(results),
			strings.Join(cells, " | "))
	}
	return table
}

func (p project) holdsToTable(report verify.Report) {
	const page, start = "../../../docs/security.md", "| area | threat |"
	if os.Getuid() == plainUser {
		return // this user has a copy of the tests, and not of the docs
	}
	text, err := os.ReadFile(page)
	p.check(err)
	before, rest, _ := strings.Cut(string(text), start)
	old, after, _ := strings.Cut(rest, "\n\n")
	table := threatTable(old+"\n", report)
	wanted := before + table + "\n\n" + after
	if *update {
		p.check(os.WriteFile(page, []byte(wanted), 0o644))
	} else if wanted != string(text) {
		p.Errorf("run this test with -update, as the table should be:\n%s", table)
	}
}

func TestVerify(t *testing.T) {
	testenv.Slow(t)
	testenv.Need(t, "git")
	for _, v := range variants {
		t.Run(v.name, func(t *testing.T) {
			p := newProject(t)
			p.env = v.variables(t)
			backend, _, isVariant := strings.Cut(v.name, "-")
			// Only a backend's own settings count, and a broken config does not.
			p.write("home/.config/cordon/config.toml", "not even a config")
			if isVariant || backend == "gvisor" {
				p.write("home/.config/cordon/config.toml", v.config+"\nfilesystem.read = ['/']")
			}
			if backend == "microvm" && !*update {
				bootsOnlyOnce(t)
				p.verify(backend, 0, "--quick")
				return
			} else if isVariant || (backend != "native" && backend != "landlock" && os.Getuid() == plainUser) {
				if os.Geteuid() != 0 {
					p.verify(backend, 0, "--quick")
					return
				}
				t.Skip("TestUnprivileged runs this")
			}
			report := p.verify(backend, 0)
			stopped := slices.DeleteFunc(slices.Clone(report.Results), func(r verify.Result) bool {
				return r.Verdict != verify.Stopped
			})
			if len(stopped) < 100 {
				t.Errorf("only %d attempts were shown to be stopped", len(stopped))
			}
			p.holds("what is left at home", p.must("find", "../home", "-mindepth", "2"), "!verify|state")
			p.holdsToTable(report)
		})
	}
	t.Run("none", func(t *testing.T) {
		p := newProject(t)
		p.holdsToTable(p.verify("none", statusUnverified))
	})
}

func TestVerifyTriesTheConfiguredBackend(t *testing.T) {
	p := newProject(t)
	p.write("home/.config/cordon/config.toml", "backend = 'none'")
	stdout, _, status := p.run("verify", "--quick")
	if status != statusUnverified || !strings.Contains(stdout, "backend none:") {
		t.Errorf("status %d: %s", status, stdout)
	}
}

// A sandbox that cannot start must not pass for one that holds.
func TestVerifyWithNoSandbox(t *testing.T) {
	testenv.Need(t, "bwrap")
	p := newProject(t)
	output, _ := p.command("bwrap", "--unshare-user", "--dev-bind", "/", "/", "--disable-userns", "sh", "-c",
		"cordon verify; echo status $?").CombinedOutput()
	p.holds("with no namespaces", string(output), "no sandbox can be made", "^status 125", "!stopped")
	p.env = []string{"XDG_CACHE_HOME=" + p.root + "/a:b"}
	if _, stderr, status := p.run("verify"); status != 125 || !strings.Contains(stderr, "XDG_CACHE_HOME") {
		t.Errorf("where its probe cannot run: status %d, %s", status, stderr)
	}
}
