package gitwire

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

var zero, one = strings.Repeat("0", 40), strings.Repeat("1", 40)

func section(lines ...string) (text string) {
	for _, line := range lines {
		text += packet(line)
	}
	return text + flush
}

func read(text string) (*Push, error) { return ReadPush(bufio.NewReader(strings.NewReader(text))) }

func certificate(lines ...string) []string {
	return slices.Concat([]string{"push-cert\x00 report-status", "certificate version 0.1\n", "push-option a\n", "\n"},
		lines, []string{"push-cert-end\n"})
}

const begin = "-----BEGIN PGP SIGNATURE-----\n"

func TestOddPushesAreRefused(t *testing.T) {
	create, remove := zero+" "+one+" refs/heads/a\n", one+" "+zero+" refs/heads/main\n"
	if push, err := read(section(certificate(create, begin, "x\n")...)); err != nil ||
		len(push.Updates) != 1 || !slices.Equal(push.Options, []string{"a"}) {
		t.Fatal(push, err)
	}
	for name, text := range map[string]string{
		"no flush":               packet(create),
		"a delimiter":            packet(create) + "0001" + section(remove),
		"a second section":       section(create) + section(remove),
		"options not announced":  section(create+"\x00") + section("ci.skip"),
		"late capabilities":      section(create, remove+"\x00push-options"),
		"two lines in a packet":  section(create + remove),
		"a pack with no update":  flush + "PACK",
		"a bad name":             section(zero + " " + one + " refs/heads/../tags/a"),
		"two hashes":             section(zero + " " + strings.Repeat("1", 64) + " refs/heads/a"),
		"after the certificate":  section(append(certificate(create, begin), remove)...),
		"before the certificate": section(append([]string{create}, certificate(remove, begin)...)...),
		"in the signature":       section(certificate(create, begin, remove)...),
		"a second signature":     section(certificate(create, begin, begin)...),
		"a line in two packets":  section(certificate(create[:50], create[50:], begin)...),
		"too long":               strings.Repeat(packet(create), 50_000) + flush,
	} {
		if push, err := read(text); err == nil {
			t.Errorf("%s: read as %+v", name, push.Updates)
		}
	}
}

// Git's own server acts on exactly the updates that were read, and the answer to each is understood.
func TestPushesAreReadAsGitReadsThem(t *testing.T) {
	testenv.Need(t, "git")
	dir := testenv.Tree(t, nil)
	id := strings.TrimSpace(testenv.Shell(t, dir, `git init -q -b main; git commit -q --allow-empty -m first
		git pack-objects -q --stdout < /dev/null > pack; git rev-parse HEAD`))
	testenv.CheckSlowly(t, func(t *rapid.T) {
		var lines []string
		names := rapid.SliceOfNDistinct(rapid.StringMatching(`[a-cé]{1,3}`), 1, 4, rapid.ID)
		for _, name := range names.Draw(t, "refs") {
			lines = append(lines, zero+" "+id+" refs/heads/new/"+name+"\n")
		}
		if rapid.Bool().Draw(t, "signed") {
			lines = certificate(append(lines, begin)...)
			lines = slices.Delete(lines, 2, 3)
		} else {
			lines[0] = strings.TrimSpace(lines[0]) + "\x00 report-status"
		}
		lines[0] += rapid.SampledFrom([]string{"", " side-band-64k"}).Draw(t, "band")
		push, err := read(section(lines...) + "PACK")
		if err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(dir+"/head", push.Head, 0o600); err != nil {
			t.Fatal(err)
		}
		answer := testenv.Shell(t, dir, "cat head pack | git receive-pack --stateless-rpc . 2> /dev/null")
		list := section("# service=git-upload-pack\n") + testenv.Shell(t, dir,
			`git upload-pack --stateless-rpc --advertise-refs .; rm -r .git/refs/heads/new`)
		var made []Update
		err = ReadRefs(strings.NewReader(list), func(ref, id string) {
			if strings.Contains(ref, "/new/") {
				made = append(made, Update{zero, id, ref})
			}
		})
		isMade := func(u Update) bool { return slices.Contains(made, u) }
		if done := push.Accepted([]byte(answer)); err != nil || !slices.Equal(done, push.Updates) ||
			len(slices.DeleteFunc(done, isMade)) > 0 || len(made) != len(push.Updates) {
			t.Fatalf("read %v, and git made %v (%v): %q", push.Updates, made, err, answer)
		}
		if branch, err := ReadDefaultBranch(strings.NewReader(list)); branch != "refs/heads/main" {
			t.Fatal(branch, err)
		}
	})
}

func FuzzReadPush(f *testing.F) {
	create := zero + " " + one + " refs/heads/a"
	f.Add(section("shallow "+one, create+"\x00 side-band-64k push-options") + section("a=b") + "PACK")
	f.Add(section(certificate(create+"\n", begin)...))
	f.Fuzz(func(t *testing.T, text string) {
		in := bufio.NewReader(strings.NewReader(text))
		push, err := ReadPush(in)
		if err != nil {
			return
		}
		rest, _ := io.ReadAll(in)
		if string(push.Head)+string(rest) != text || (len(rest) > 0 && !bytes.HasPrefix(rest, []byte("PACK"))) {
			t.Errorf("%q is split into %q and %q", text, push.Head, rest)
		}
		reasons := slices.Repeat([]string{"no"}, len(push.Updates))
		if done := push.Accepted(push.Refusal(reasons, []string{"ok refs/heads/a"})); done != nil {
			t.Errorf("a refusal accepts %v", done)
		}
	})
}

func FuzzReadRefs(f *testing.F) {
	f.Add(section("# service=git-upload-pack\n") +
		section(one+" HEAD\x00symref=HEAD:refs/heads/a\n", one+" refs/heads/a\n"))
	f.Fuzz(func(t *testing.T, text string) {
		branch, _ := ReadDefaultBranch(strings.NewReader(text))
		if branch != "" && !strings.Contains(text, "symref=HEAD:"+branch) {
			t.Errorf("made up %q", branch)
		}
		_ = ReadRefs(strings.NewReader(text), func(ref, id string) {
			if !isID(id) || !strings.Contains(text, ref) {
				t.Errorf("made up %q at %q", ref, id)
			}
		})
	})
}
