package signing

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

const (
	anID    = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
	ada     = "Ada <ada@example.test> 1 +0000"
	aCommit = "tree " + anID + "\nparent " + anID + "\nauthor " + ada + "\ncommitter " + ada + "\n\nsubject\n\nbody\n"
	aTag    = "object " + anID + "\ntype commit\ntag v1\ntagger " + ada + "\n\nmessage\n"
)

func TestOnlyCommitsAndTagsParse(t *testing.T) {
	withHeader := func(line string) string { return strings.Replace(aCommit, "\n\n", "\n"+line+"\n\n", 1) }
	for _, payload := range []string{
		aCommit, aTag, withHeader("encoding ISO-8859-1"), withHeader("mergetag object x\n type commit\n \n text"),
	} {
		o, err := parseObject([]byte(payload))
		if err != nil || o.signer() != "Ada <ada@example.test>" || o.id != anID {
			t.Errorf("%q: got %+v, %v", payload, o, err)
		}
	}
	for name, payload := range map[string]string{
		"nothing":               "",
		"a push certificate":    "certificate version 0.1\npusher " + ada + "\n\n" + anID + " refs/heads/a\n",
		"an SSH login":          "\x00\x00\x00\x20session\x32\x00\x00\x00\x03ada\n\n",
		"text before":           "\n" + aCommit,
		"a NUL":                 aCommit + "\x00",
		"a short ID":            strings.Replace(aCommit, anID, anID[1:], 1),
		"a second committer":    withHeader("committer Bo <bo@example.test> 1 +0000"),
		"a continued committer": withHeader(" Bo <bo@example.test> 1 +0000"),
		"a signature":           withHeader("gpgsig x"),
		"two addresses":         strings.ReplaceAll(aCommit, "> 1", "> <bo@example.test> 1"),
		"no date":               strings.ReplaceAll(aTag, " 1 +0000", ""),
		"more in a tag":         strings.Replace(aTag, "\n\n", "\nnonce 1\n\n", 1),
		"no message":            strings.Split(aCommit, "\n\n")[0],
		"over the limit":        aCommit + strings.Repeat("x", 1<<20),
	} {
		if o, err := parseObject([]byte(payload)); err == nil {
			t.Errorf("%s: got %+v", name, o)
		}
	}
}

func TestWhatGitWritesParses(t *testing.T) {
	testenv.Need(t, "git")
	dir := testenv.Tree(t, nil)
	testenv.Shell(t, dir, "git init -q")
	testenv.CheckSlowly(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[ .<]?[A-Zé][a-z ,.'<>]{0,8}`).Draw(t, "name")
		message := rapid.StringMatching(`[a-z \n]{0,20}`).Draw(t, "message")
		if err := os.WriteFile(dir+"/message", []byte(message), 0o600); err != nil {
			t.Fatal(err)
		}
		script := `export GIT_COMMITTER_NAME="` + name + `"; c=$(git commit-tree $(git write-tree) < message); ` +
			`git tag -af -F message v $c > /dev/null; git cat-file commit $c; printf '\0'; git cat-file tag v`
		for payload := range strings.SplitSeq(testenv.Shell(t, dir, script), "\x00") {
			o, err := parseObject([]byte(payload))
			own := usersConfig{names: []string{withoutCrud(name)}, emails: []string{"t@example.test"}}
			if err != nil || !own.isCommitterOf(o) {
				t.Fatalf("%q: got %+v, %v", payload, o, err)
			}
		}
	})
}

// checkAccepted holds that the one committer or tagger which git would find is the one that was checked.
func checkAccepted(t interface{ Fatalf(string, ...any) }, payload []byte) {
	o, err := parseObject(payload)
	if err != nil {
		return
	}
	head, _, _ := strings.Cut(string(payload), "\n\n")
	signers := strings.Count(head, "\ncommitter ") + strings.Count(head, "\ntagger ")
	first, signer := "tree ", "\ncommitter "
	if o.kind == "tag" {
		first, signer = "object ", "\ntagger "
	}
	if signers != 1 || !strings.Contains(head, signer+o.signer()+" ") || !strings.HasPrefix(head, first+o.id) {
		t.Fatalf("%q: got %+v", payload, o)
	}
}

func TestAnEditedObjectHasOneSigner(t *testing.T) {
	pieces := []string{"\n", " ", "<", ">", "\ncommitter " + ada, "\ntagger " + ada, "\nx y", "\r"}
	testenv.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom([]string{aCommit, aTag}).Draw(t, "object")
		at := rapid.IntRange(0, len(text)).Draw(t, "at")
		checkAccepted(t, []byte(text[:at]+rapid.SampledFrom(pieces).Draw(t, "piece")+text[at:]))
	})
}

func FuzzParseObject(f *testing.F) {
	f.Add([]byte(aCommit))
	f.Add([]byte(aTag))
	f.Fuzz(func(t *testing.T, payload []byte) { checkAccepted(t, payload) })
}

func armour(packet []byte) string {
	return "-----BEGIN PGP SIGNATURE-----\n\n" + base64.StdEncoding.EncodeToString(packet) +
		"\n=AAAA\n-----END PGP SIGNATURE-----\n"
}

func TestOnlyOneSignaturePacketReachesGPG(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		body := make([]byte, rapid.IntRange(10, 9000).Draw(t, "size"))
		head := rapid.SampledFrom([][]byte{
			binary.BigEndian.AppendUint16([]byte{0x89}, uint16(len(body))),
			binary.BigEndian.AppendUint32([]byte{0xC2, 255}, uint32(len(body))),
		}).Draw(t, "head")
		packet := append(bytes.Clone(head), body...)
		if got, isRead := signaturePacket(armour(packet)); !isRead || !bytes.Equal(got, packet) {
			t.Fatal("a signature is refused")
		}
		const compressed = 0xC8
		for _, other := range [][]byte{bytes.Repeat(packet, 2), append([]byte{compressed}, packet[1:]...)} {
			if _, isRead := signaturePacket(armour(other)); isRead {
				t.Fatalf("%x is taken for a signature", other[:6])
			}
		}
	})
}

func FuzzSignaturePacket(f *testing.F) {
	f.Add(armour([]byte{0x88, 4, 1, 2, 3, 4}))
	f.Fuzz(func(t *testing.T, text string) {
		if packet, isRead := signaturePacket(text); isRead && packet[0] != 0xC2 && packet[0]&^3 != 0x88 {
			t.Fatalf("%x is taken for a signature", packet)
		}
	})
}

func TestSignaturesSlowDownAfterABurst(t *testing.T) {
	var p pace
	now := time.Unix(1, 0)
	for range burst {
		if wait := p.next(now); wait != 0 {
			t.Fatalf("within the burst: %v", wait)
		}
	}
	if first, second := p.next(now), p.next(now); first != interval || second != 2*interval {
		t.Errorf("after the burst: %v, %v", first, second)
	}
	if wait := p.next(now.Add(time.Hour)); wait != 0 {
		t.Errorf("after a rest: %v", wait)
	}
}
