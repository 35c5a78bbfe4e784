package layout

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

func pemBlock(label, body string) string {
	return "-----BEGIN " + label + "-----\n" + body + "\n-----END " + label + "-----\n"
}

// shownAt returns the content of the sandbox's own file that a variable names.
func shownAt(plan *Plan, variable string) string {
	return plan.planner.private[plan.Env[variable]].Source
}

func TestEachClientKeepsItsOwnRoots(t *testing.T) {
	one, other, own := pemBlock("CERTIFICATE", "one"), pemBlock("CERTIFICATE", "other"), pemBlock("CERTIFICATE", "own")
	root := testenv.Tree(t, map[string]string{"ws/a": "", "home/one": one, "home/other": other})
	environ := []string{"SSL_CERT_FILE=~/one", "AWS_CA_BUNDLE=~/other", "npm_config_cafile=~/other"}
	for _, shape := range []Shape{{}, {Image: true}} {
		plain := planWith(t, root, shape, Secrets{}, environ...)
		merged := planWith(t, root, shape, Secrets{Root: own}, environ...)
		for variable, want := range map[string][2]string{
			"SSL_CERT_FILE": {one, own + one}, "AWS_CA_BUNDLE": {other, own + other}, "PIP_CERT": {"", own + one},
			"npm_config_cafile": {other, own + other}, "NODE_EXTRA_CA_CERTS": {"", own}, "YARN_CAFILE": {"", ""},
		} {
			if got := [2]string{shownAt(plain, variable), shownAt(merged, variable)}; got != want {
				t.Errorf("%s: got %q, want %q", variable, got, want)
			}
		}
	}
}

// plainStores is a KeyStores whose format is PEM.
type plainStores struct{}

func (plainStores) Roots(store []byte) string { return string(store) }
func (plainStores) Store(roots string) string { return roots }

func TestJavasStoreIsTouchedOnlyForARoot(t *testing.T) {
	const store = "/jdk/lib/security/cacerts"
	root := testenv.Tree(t, map[string]string{"ws/a": "", "jdk/bin/a": "", "jdk/lib/jvm.cfg": "", store[1:]: "usual"})
	environ := []string{"JAVA_HOME=" + root + "/jdk", "PATH=" + root + "/jdk/bin"}
	for _, added := range []string{"", "own"} {
		plan := planWith(t, root, Shape{}, Secrets{Root: added, KeyStores: plainStores{}}, environ...)
		isCopy := func(m link.Mount) bool { return m.Source == added+"usual" }
		isCovered := slices.ContainsFunc(plan.Walls.Mounts, isCopy)
		if isCovered != (added != "") {
			t.Errorf("with the root %q, covered is %v", added, isCovered)
		}
	}
	image := planWith(t, root, Shape{Image: true}, Secrets{Root: "own", KeyStores: plainStores{}}, environ...)
	name := strings.TrimPrefix(image.Env["JAVA_TOOL_OPTIONS"], trustStoreOption)
	if !strings.HasPrefix(image.planner.private[name].Source, "own") {
		t.Errorf("an image gets %q", image.Env["JAVA_TOOL_OPTIONS"])
	}
}

// checkCertificates holds that no text around a key gets it copied.
func checkCertificates(t rapid.TB, before, after string) {
	const key = "hunter2"
	got := certificatesIn(before + "\n" + pemBlock("PRIVATE KEY", key) + after)
	if strings.Contains(got, key) && !strings.Contains(before+after, key) {
		t.Fatalf("copied %q", got)
	}
}

func TestNoKeyIsCopiedWithCertificates(t *testing.T) {
	lines := rapid.SliceOf(rapid.SampledFrom([]string{
		"-----BEGIN CERTIFICATE-----\n", "-----END CERTIFICATE-----\n", "AAAA\n", "-----BEGIN ", "-----", "CERTIFICATE",
	}))
	testenv.Check(t, func(t *rapid.T) {
		checkCertificates(t, strings.Join(lines.Draw(t, "before"), ""), strings.Join(lines.Draw(t, "after"), ""))
	})
}

func FuzzCertificates(f *testing.F) {
	f.Add("-----BEGIN CERTIFICATE-----\nAAAA", "-----END CERTIFICATE-----")
	f.Fuzz(func(t *testing.T, before, after string) { checkCertificates(t, before, after) })
}
