package agent

import (
	"os"
	"testing"
)

func TestOnlyALoginMakesKeysKnown(t *testing.T) {
	dir := t.TempDir()
	put := func(s logins, provider, key string) {
		t.Helper()
		err := s.prepareKnown()
		if err == nil {
			err = s.sync(agentNotStarted)
		}
		if err == nil {
			err = s.home.edit(".local/share/opencode/auth.json", func(o object) { o[provider] = object{"type": "api", "key": key} })
		}
		if err == nil {
			err = s.sync(agentRunning)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	// The stored form must stay readable. This is the digest of "abc".
	const sample = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad\n"
	if err := os.WriteFile(dir+"/opencode.known", []byte(sample), 0o600); err != nil {
		t.Fatal(err)
	}
	session := logins{agent: &Agent{Name: "opencode"}, dir: dir, home: home(t.TempDir())}
	put(session, "google", "planted")
	put(logins{agent: &Agent{Name: "opencode"}, dir: dir, home: home(t.TempDir()), isLogin: true}, "openai", "mine")
	if !session.isKnown("abc") || !session.isKnown("mine") || session.isKnown("planted") {
		t.Errorf("got %q", session.knownDigests())
	}
	for range 300 {
		session.noteIssued("issued")
	}
	if session.isKnown("abc") || !session.isKnown("mine") || !session.isKnown("issued") {
		t.Error("a key should be forgotten only if it is old and out of use")
	}
}
